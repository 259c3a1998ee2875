package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/server"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"weir": func() { os.Exit(Main()) }})
}

// A mode is where a script's broker is. Scripts name it with $BROKER, and tell with [server].
type mode string

const (
	inDirectory mode = "directory"
	onServer    mode = "server"
)

// testEnv keeps a command from the user's own server, and from timing out on a busy machine.
var testEnv = []string{"WEIR_SERVER=none", "WEIR_TOKEN=", "WEIR_CA=", "WEIR_CONNECT_TIMEOUT=1m", "GORACE=atexit_sleep_ms=0"}

var quiet = slog.New(slog.DiscardHandler)

func runScripts(t *testing.T, dir string, m mode) {
	testscript.Run(t, testscript.Params{
		Dir: dir, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, testEnv...)
			env.Values[serverKey{}] = new(serverProcess)
			if m == inDirectory {
				env.Setenv("BROKER", "--data=d")
				env.Setenv("IDLE", "--wait=false")
				return nil
			}
			mq, url := startServer(t)
			env.Values[clientKey{}] = mq
			env.Setenv("WEIR_SERVER", url)
			env.Setenv("BROKER", "--server="+url)
			env.Setenv("IDLE", "--idle=20ms")
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name != string(onServer) {
				return false, fmt.Errorf("there is no condition %q", name)
			}
			return m == onServer, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"append": appendCommand, "capture": captureCommand, "hostile": hostileCommand,
			"serve": serveCommand, "drain": drainCommand, "hangup": hangupCommand, "crash": crashCommand, "hook": hookCommand, "nodes": nodesCommand,
		},
	})
}

func runScriptsInBothModes(t *testing.T, dir string) {
	t.Parallel()
	for _, m := range []mode{inDirectory, onServer} {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			runScripts(t, dir, m)
		})
	}
}

func TestScripts(t *testing.T) { runScriptsInBothModes(t, "testdata/both") }

func TestDirectoryScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata/directory", inDirectory)
}

type clientKey struct{}

// startServer serves a broker in memory from this process.
func startServer(t *testing.T) (mq *weir.Client, url string) {
	cfg := server.Config{Logger: quiet}
	mq = must(embedded.OpenMemory(weir.Logger(quiet)))
	srv := must(server.New(mq, cfg))
	l := must(server.Listen("127.0.0.1:0", nil, srv, cfg))
	t.Cleanup(func() {
		ctx := context.Background()
		if err := errors.Join(srv.Shutdown(ctx), l.Shutdown(ctx), mq.Close()); err != nil {
			t.Error(err)
		}
	})
	return mq, "http://" + l.Addr().String()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// appendCommand is "append FILE TEXT [TIMES]", where TEXT has Go escapes.
func appendCommand(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[1], `"`, `\"`) + `"`)
	ts.Check(err)
	times := 1
	if len(args) > 2 {
		times, err = strconv.Atoi(args[2])
		ts.Check(err)
	}
	f, err := os.OpenFile(ts.MkAbs(args[0]), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	ts.Check(err)
	_, err = f.Write(bytes.Repeat([]byte(text), times))
	ts.Check(err)
	ts.Check(f.Close())
}

// captureCommand is "capture NAME", which sets a variable to the first ID on stdout.
func captureCommand(ts *testscript.TestScript, _ bool, args []string) {
	id := regexp.MustCompile(`\d{15,}`).FindString(ts.ReadFile("stdout"))
	if id == "" {
		ts.Fatalf("there is no ID on stdout")
	}
	ts.Setenv(args[0], id)
}

// hostileCommand is "hostile", which leaves in subscription s of topic t a
// rejected message that has terminal escapes wherever it can.
func hostileCommand(ts *testscript.TestScript, _ bool, _ []string) {
	const text = "\x1b[2J\u009b\u202e\xff\r\n"
	ctx := context.Background()
	mq, served := ts.Value(clientKey{}).(*weir.Client)
	if !served {
		mq = must(embedded.Open(ts.MkAbs("d"), weir.Logger(quiet)))
		defer func() { ts.Check(mq.Close()) }()
	}
	_, err := mq.Publish(ctx, "t", weir.Message{Body: []byte(text), Key: text, DedupID: text, Headers: map[string]string{text: text}})
	ts.Check(err)
	ds, err := mq.Receive(ctx, "t", "s", 1)
	ts.Check(err)
	ts.Check(mq.Nack(ctx, ds[0], weir.Permanent(errors.New(text))))
}
