package peer

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/remote"
)

func weirServer(flags ...string) *Program {
	return weirServing(func(s *Server) []string { return append([]string{"--listen", s.Addr()}, flags...) })
}

var weirAMQPServer = weirServing(func(s *Server) []string { return []string{"--listen", loopback + ":" + s.ports[1], "--amqp", s.Addr()} })

func weirServing(flags func(*Server) []string) *Program {
	return &Program{tool: "weirserver", commands: func(s *Server) ([]*exec.Cmd, error) {
		return []*exec.Cmd{s.weirServe("server", filepath.Join(s.dir, "data"), flags(s)...)}, nil
	}}
}

func (s *Server) weirServe(name, dir string, flags ...string) *exec.Cmd {
	cmd := exec.Command(s.bin, append([]string{"serve", "--data", dir}, flags...)...)
	if cmd.Env = os.Environ(); s.Profile != "" {
		cmd.Env = append(cmd.Env, "WEIR_BENCH_PROFILE="+s.Profile+"."+name)
	}
	return cmd
}

func dialWeir(addr string) (Queue, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond) // The caller tries again.
	defer cancel()
	mq, err := remote.Dial(ctx, "http://"+strings.ReplaceAll(addr, ",", ",http://"), weir.Logger(warnings))
	return &Weir{mq}, err
}
