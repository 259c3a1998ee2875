package peer

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// rabbitServer is not looked for on $PATH, since a distribution's start script
// changes user and runs on the system's own data.
var rabbitServer = &Program{path: "rabbit/lib/rabbitmq/sbin/rabbitmq-server", commands: rabbitCommands}

func rabbitCommands(s *Server) ([]*exec.Cmd, error) {
	erlang := filepath.Join(filepath.Dir(s.bin), "../../../bin")
	epmd, server := exec.Command(filepath.Join(erlang, "epmd")), exec.Command(s.bin)
	server.Env = append(os.Environ(),
		"PATH="+erlang+":"+os.Getenv("PATH"),
		"HOME="+s.dir,
		"ERL_EPMD_ADDRESS="+loopback,
		"ERL_EPMD_PORT="+s.ports[1],
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_NODENAME=bench@localhost",
		"RABBITMQ_DIST_PORT="+s.ports[2],
		"RABBITMQ_CONFIG_FILE="+filepath.Join(s.dir, "rabbitmq.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE="+filepath.Join(s.dir, "enabled_plugins"),
		"RABBITMQ_MNESIA_BASE="+filepath.Join(s.dir, "db"),
		"RABBITMQ_LOG_BASE="+filepath.Join(s.dir, "log"),
		"RUNNING_UNDER_SYSTEMD=true", // Makes the start script exec the VM.
	)
	epmd.Env = server.Env
	return []*exec.Cmd{epmd, server}, errors.Join(
		s.writeFile("rabbitmq.conf", "listeners.tcp.1 = "+s.Addr()+"\ndistribution.listener.interface = "+loopback+"\n"),
		s.writeFile("enabled_plugins", "[].\n"),
	)
}
