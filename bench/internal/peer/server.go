package peer

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

const loopback = "127.0.0.1"

// Nodes is the size of a cluster.
const Nodes = 3

// Program is how to find and run a peer's server.
type Program struct {
	tool   string // A tool of this module, built from the same source as the client. Or else:
	path   string // Under $PEERS.
	onPath bool   // Whether one of that name on $PATH will do.
	// cluster says that each command is a node. Otherwise the server itself is the last.
	cluster bool
	// commands writes any settings to s.dir, and returns what to run in the foreground.
	commands func(s *Server) ([]*exec.Cmd, error)
}

func (p *Program) find() (string, error) {
	if p.tool != "" {
		return exec.LookPath("go")
	}
	if root := os.Getenv("PEERS"); root != "" {
		if bin, err := exec.LookPath(filepath.Join(root, p.path)); err == nil {
			return filepath.Abs(bin)
		}
	}
	if !p.onPath {
		return "", fmt.Errorf("there is no $PEERS/%s", p.path)
	}
	bin, err := exec.LookPath(filepath.Base(p.path))
	if err != nil {
		return "", fmt.Errorf("there is no $PEERS/%s, nor one on $PATH", p.path)
	}
	return bin, nil
}

// buildTool works from anywhere in weir's source, and returns the program's path in Go's cache.
func buildTool(name string) (string, error) {
	root, err := goOutput("list", "-m", "-f", "{{.Dir}}", "github.com/weirmq/weir")
	if err != nil {
		return "", err
	}
	return goOutput("-C", filepath.Join(root, "bench"), "tool", "-n", name)
}

func goOutput(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// Server is a Program with a folder and loopback ports of its own.
type Server struct {
	// Profile, if set, begins the names of a CPU and a heap profile of weir's own server.
	Profile string

	program  *Program
	bin, dir string
	ports    [2 * Nodes]string // Clients use the first, or one of the first for each node.
	running  []*exec.Cmd
}

// NewServer prepares a server that keeps its data in dir.
func (p *Program) NewServer(dir string) (*Server, error) {
	bin, err := p.find()
	if err == nil && p.tool != "" {
		bin, err = buildTool(p.tool)
	}
	if err != nil {
		return nil, err
	}
	s := &Server{program: p, bin: bin, dir: dir}
	for i := range s.ports {
		l, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
		if err != nil {
			return nil, err
		}
		defer func() { _ = l.Close() }() // Held until now, so that the ports differ.
		s.ports[i] = strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
	}
	return s, nil
}

// Addr is where clients connect. A cluster's has commas between its nodes.
func (s *Server) Addr() string {
	if s.program.cluster {
		return strings.Join([]string{s.NodeAddr(0), s.NodeAddr(1), s.NodeAddr(2)}, ",")
	}
	return s.NodeAddr(0)
}

// NodeAddr is where clients connect to one node of a cluster.
func (s *Server) NodeAddr(node int) string { return net.JoinHostPort(loopback, s.ports[node]) }

// NodeDir is where one node of a cluster keeps its data.
func (s *Server) NodeDir(node int) string { return filepath.Join(s.dir, "node"+strconv.Itoa(node)) }

// Binary is the path of the server's program.
func (s *Server) Binary() string { return s.bin }

// Start runs whatever of the server is not running, and does not wait for it to listen.
func (s *Server) Start() error {
	cmds, err := s.program.commands(s)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if s.running == nil {
		s.running = make([]*exec.Cmd, len(cmds))
	}
	for i, cmd := range cmds {
		if s.running[i] != nil {
			continue
		}
		cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if err := cmd.Start(); err != nil {
			return errors.Join(err, log.Close())
		}
		s.running[i] = cmd
	}
	return log.Close()
}

// Pid is the process ID of a started server.
func (s *Server) Pid() int { return s.NodePid(len(s.running) - 1) }

// NodePid is the process ID of a running node.
func (s *Server) NodePid(node int) int { return s.running[node].Process.Pid }

// Pids is Pid, or one for each node of a cluster.
func (s *Server) Pids() []int {
	if s.program.cluster {
		return []int{s.NodePid(0), s.NodePid(1), s.NodePid(2)}
	}
	return []int{s.Pid()}
}

// Kill is kill -9. The server may then be started again.
func (s *Server) Kill() {
	for i := range s.running {
		s.KillNode(i)
	}
}

// KillNode is Kill for one node of a cluster.
func (s *Server) KillNode(node int) {
	cmd, signal := s.running[node], syscall.SIGKILL
	if cmd == nil {
		return
	}
	if s.Profile != "" {
		signal = syscall.SIGUSR1 // It writes its profiles, and then ends as abruptly.
	}
	_ = cmd.Process.Signal(signal)
	_ = cmd.Wait() // It reports the kill.
	s.running[node] = nil
}

// Log returns the end of what the server has printed.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logPath())
	return string(text[max(0, len(text)-2048):])
}

func (s *Server) logPath() string { return filepath.Join(s.dir, "server.log") }

func (s *Server) writeFile(name, text string) error {
	return os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600)
}
