package config

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestWaysToListACluster(t *testing.T) {
	t.Setenv(ClusterSecretVariable, testSecret+"\n")
	for text, args := range map[string][]string{
		"":                               {"--cluster", "a:1, b:2,[::1]:3"},
		"cluster: old:1":                 {"--cluster", "a:1,b:2", "--cluster", "[::1]:3"},
		"cluster: a:1,b:2,[::1]:3":       nil,
		`cluster: [a:1, b:2, "[::1]:3"]`: nil,
		"memory: true":                   {"--cluster", "a:1,b:2,[::1]:3", "--data", "d"},
	} {
		c, _ := mustLoad(t, text, append(args, "--listen", ":1")...)
		if !slices.Equal(c.Cluster, []string{"a:1", "b:2", "[::1]:3"}) || c.ClusterSecret != testSecret {
			t.Errorf("%q with %q gave %q", text, args, c.Cluster)
		}
	}
}

func TestTheClusterSecretsFileComesFirst(t *testing.T) {
	t.Setenv(ClusterSecretVariable, "another, from the environment")
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte("\ufeff"+testSecret+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if c, _ := mustLoad(t, "cluster: "+DefaultListen, "--cluster-secret-file", file); c.ClusterSecret != testSecret {
		t.Errorf("got %q", c.ClusterSecret)
	}
}

func TestBadClustersAreExplained(t *testing.T) {
	for _, c := range []struct{ secret, args, want string }{
		{"", "--listen=:1|--cluster=a:1", "give it to every node in WEIR_CLUSTER_SECRET"},
		{"hunter2", "--listen=:1|--cluster=a:1", "WEIR_CLUSTER_SECRET: it has 7 characters and needs 16"},
		{testSecret, "--listen=:1|--cluster=a:1|--cluster-secret-file=missing", "cluster-secret-file: the file cannot be read"},
		{testSecret, "--cluster-secret-file=f", "with no cluster"},
		{testSecret, "--listen=:1|--cluster=a:1|--memory", "both cluster and memory"},
		{testSecret, "--cluster=a:1,b:1,A:1", "A:1 twice"},
		{testSecret, "--cluster=http://a:1", "with no http://"},
		{testSecret, "--cluster=a:1 b:1", "plain comma"},
		{testSecret, "--cluster=a:1，b:1", "plain comma"},
		{testSecret, "--cluster=a:1,", "an address is missing"},
		{testSecret, "--cluster=a,b", `"a" is not a node's address`},
		{testSecret, "--cluster=:1", "cannot reach :1"},
		{testSecret, "--cluster=0.0.0.0:1", "cannot reach 0.0.0.0:1"},
		{testSecret, "--cluster=a:1", "with --listen"},
		{testSecret, "--listen=:0|--cluster=a:1", "port 0"},
	} {
		t.Setenv(ClusterSecretVariable, c.secret)
		set := pflag.NewFlagSet("", pflag.ContinueOnError)
		set.SetOutput(io.Discard)
		flags := AddFlags(set)
		err := set.Parse(strings.Split(c.args, "|"))
		if err == nil {
			_, err = flags.Load(t.Context())
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || c.secret != "" && strings.Contains(err.Error(), c.secret) {
			t.Errorf("%s: got %v, want %q", c.args, err, c.want)
		}
	}
}
