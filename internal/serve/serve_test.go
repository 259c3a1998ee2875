package serve

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/config"
	"github.com/weirmq/weir/internal/secret"
	"github.com/weirmq/weir/remote"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// exposedSocket is on loopback, and claims to be on every address.
type exposedSocket struct{ net.Listener }

func (s exposedSocket) Addr() net.Addr {
	return &net.TCPAddr{IP: net.IPv4zero, Port: s.Listener.Addr().(*net.TCPAddr).Port}
}

func loopback() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

type running struct {
	ready chan Access
	// stop wants a clean end, and returns the log.
	stop func() string
}

func start(t *testing.T, cfg config.Config, socket net.Listener) running {
	cfg.Drain = time.Minute
	ctx, cancel := context.WithCancel(context.Background())
	var log bytes.Buffer
	ready, done := make(chan Access, 1), make(chan struct{})
	go func() {
		defer close(done)
		defer close(ready)
		if err := run(ctx, &cfg, []net.Listener{socket}, slog.New(slog.NewTextHandler(&log, nil)), func(a Access) { ready <- a }); err != nil {
			t.Error(err)
		}
	}()
	stop := sync.OnceValue(func() string {
		cancel()
		<-done
		return log.String()
	})
	t.Cleanup(func() { stop() })
	return running{ready, stop}
}

func trusting(file, name string) weir.Option {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(file)))
	return remote.TLS(&tls.Config{RootCAs: roots, ServerName: name})
}

func publish(t *testing.T, url string, opts ...weir.Option) error {
	mq, err := remote.Dial(t.Context(), url, append(opts, weir.Logger(quiet))...)
	if err != nil {
		return err
	}
	_, err = mq.Publish(t.Context(), "t", weir.Message{})
	return errors.Join(err, mq.Close())
}

func TestExposedServerMakesATokenAndACertificateOnce(t *testing.T) {
	t.Parallel()
	cfg := config.Config{Data: filepath.Join(t.TempDir(), "data")}
	first := start(t, cfg, exposedSocket{loopback()})
	a := <-first.ready
	token := must(secret.ReadFile(a.TokenFile))
	if err := publish(t, a.URL, trusting(a.CAFile, "")); !errors.Is(err, weir.ErrDenied) {
		t.Errorf("with no token: %v", err)
	}
	if err := publish(t, a.URL, remote.Token(token)); !errors.As(err, new(*tls.CertificateVerificationError)) {
		t.Errorf("with no certificate: %v", err)
	}
	if err := publish(t, a.URL, remote.Token(token), trusting(a.CAFile, "")); err != nil {
		t.Error(err)
	}
	underNewName := trusting(a.CAFile, "queue.test")
	if log := first.stop(); strings.Contains(log, token) || !strings.Contains(log, tokenName) {
		t.Errorf("the log must have the token's path and not its value:\n%s", log)
	}
	for _, name := range []string{tokenName, caKeyName} {
		if mode := must(os.Stat(filepath.Join(cfg.Data, name))).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", name, mode)
		}
	}

	cfg.Hosts = []string{"queue.test"}
	if err := publish(t, (<-start(t, cfg, exposedSocket{loopback()}).ready).URL, remote.Token(token), underNewName); err != nil {
		t.Errorf("with what the first start made: %v", err)
	}
}

func TestPlaintextInMemoryStillNeedsATokenAndLeavesNoFile(t *testing.T) {
	t.Parallel()
	s := start(t, config.Config{Memory: true, Plaintext: true}, exposedSocket{loopback()})
	a := <-s.ready
	if err := publish(t, a.URL); !strings.HasPrefix(a.URL, "http://") || !errors.Is(err, weir.ErrDenied) {
		t.Errorf("%s with no token: %v", a.URL, err)
	}
	if err := publish(t, a.URL, remote.Token(must(secret.ReadFile(a.TokenFile)))); err != nil {
		t.Error(err)
	}
	if s.stop(); exists(filepath.Dir(a.TokenFile)) {
		t.Errorf("%s is still there", a.TokenFile)
	}
}

func TestGivenCertificateIsServedOnLoopback(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cert := must(ownCertificate(dir, []string{"127.0.0.1"}, nil, quiet))
	cfg := config.Config{Memory: true, TLSCert: filepath.Join(dir, "cert"), TLSKey: filepath.Join(dir, "key")}
	if err := writePair(cfg.TLSCert, cfg.TLSKey, cert.Certificate[0], cert.PrivateKey); err != nil {
		t.Fatal(err)
	}
	if err := publish(t, (<-start(t, cfg, loopback()).ready).URL, trusting(filepath.Join(dir, caCertName), "")); err != nil {
		t.Error(err)
	}
}

func status(url string) int {
	res := must(http.Get(url))
	defer func() { _ = res.Body.Close() }()
	must(io.Copy(io.Discard, res.Body))
	return res.StatusCode
}

func TestHealthyWhileOpeningAndReadyAfter(t *testing.T) {
	t.Parallel()
	cfg, socket := config.Config{Data: t.TempDir(), LockWait: time.Minute}, loopback()
	holder := must(embedded.Open(cfg.Data, weir.Logger(quiet)))
	s, url := start(t, cfg, socket), "http://"+socket.Addr().String()
	if healthy, ready := status(url+"/healthz"), status(url+"/readyz"); healthy != http.StatusOK || ready != http.StatusServiceUnavailable {
		t.Errorf("while it opens, /healthz is %d and /readyz %d", healthy, ready)
	}
	early := make(chan error, 1)
	go func() { early <- publish(t, url) }()
	if err := holder.Close(); err != nil {
		t.Fatal(err)
	}
	<-s.ready
	if ready, err := status(url+"/readyz"), <-early; ready != http.StatusOK || err != nil {
		t.Errorf("then /readyz is %d, and a client that came early got %v", ready, err)
	}
}

func TestGateRefusesInEachProtocol(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct{ path, contentType, want string }{
			{"/v1/topics/t/messages", "text/plain", `^503 .*"unavailable"`},
			{"/weir.v1.Admin/Describe", "application/json", `^503 .*"code":"unavailable"`},
			{"/weir.v1.Link/Session", "application/grpc", `^200 .*Grpc-Status:\[14\]`},
		} {
			r, w := httptest.NewRequest(http.MethodPost, c.path, nil), httptest.NewRecorder()
			r.Header.Set("Content-Type", c.contentType)
			newGate().ServeHTTP(w, r)
			if got := fmt.Sprintf("%d %v %s", w.Code, w.Header(), w.Body); !regexp.MustCompile(c.want).MatchString(got) {
				t.Errorf("%s: %s", c.path, got)
			}
		}
	})
}

func TestOnlyALastingFaultEndsTheServer(t *testing.T) {
	fault := errors.New("input/output error")
	for name, c := range map[string]struct {
		err   error
		lasts time.Duration
		want  error
	}{
		"lasting fault": {fault, time.Hour, fault},
		"brief fault":   {fault, faultTime / 2, nil},
		"full disk":     {weir.ErrFull, time.Hour, nil},
		"slow disk":     {context.DeadlineExceeded, time.Hour, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var log bytes.Buffer
			until := time.Now().Add(c.lasts)
			err := watch(ctx, func(context.Context) error {
				if time.Now().Before(until) {
					return c.err
				}
				return nil
			}, slog.New(slog.NewTextHandler(&log, nil)))
			if !errors.Is(err, c.want) || strings.Count(log.String(), "not ready") != 1 {
				t.Errorf("%s: got %v, and the log:\n%s", name, err, &log)
			}
		})
	}
}

func TestSoftLimitMakesRoomForWhatIsHeld(t *testing.T) {
	if got := softLimit(&config.Config{}); got >= 512<<20 {
		t.Errorf("by default it is %d", got)
	}
	if got := softLimit(&config.Config{Memory: true, MemorySize: 4 << 30}); got <= 4<<30 {
		t.Errorf("with 4 GiB in memory it is %d", got)
	}
}
