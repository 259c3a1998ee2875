package config

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/peer"
	"github.com/weirmq/weir/internal/secret"
	"github.com/weirmq/weir/internal/syntax"
)

// ClusterSecretVariable has the secret that a cluster's nodes share, unless a file is named.
const ClusterSecretVariable = "WEIR_CLUSTER_SECRET"

func appendNodes(target *[]string) pflag.Value {
	return syntax.FlagFunc("ADDRS", func(text string) error {
		for address := range strings.SplitSeq(text, ",") {
			address = strings.TrimSpace(address)
			if err := checkNode(address); err != nil {
				return err
			}
			*target = append(*target, address)
		}
		return nil
	})
}

func checkNode(address string) error {
	host, _, _ := net.SplitHostPort(address)
	switch {
	case address == "":
		return errors.New("an address is missing; write them with a comma between each two, and no spaces")
	case strings.Contains(address, "://"):
		return errors.New("write each node as HOST:PORT, such as 10.0.0.1:7420, with no http:// or https://")
	case strings.ContainsFunc(address, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(";，、", r) }):
		return errors.New("put a plain comma between the addresses, as in 10.0.0.1:7420,10.0.0.2:7420,10.0.0.3:7420")
	case strings.HasPrefix(address, ":") && host == "" || net.ParseIP(host).IsUnspecified():
		return fmt.Errorf("other nodes cannot reach %s; give the machine's own name or address", address)
	case cluster.CheckAddress(address) != nil:
		return fmt.Errorf("%q is not a node's address; write HOST:PORT, such as 10.0.0.1:7420", address)
	}
	return nil
}

func (c *Config) clusterConflict() (option string, err error) {
	if c.Memory && len(c.Cluster) > 0 {
		return "memory", errors.New("both cluster and memory are given; a node must keep its votes on disk, so give it data")
	}
	for i, address := range c.Cluster {
		if slices.ContainsFunc(c.Cluster[:i], func(earlier string) bool { return strings.EqualFold(earlier, address) }) {
			return "cluster", fmt.Errorf("cluster has %s twice; list each node once", address)
		}
	}
	return "", nil
}

// completeCluster is for once the file and the flags have both been read.
func (c *Config) completeCluster() (err error) {
	switch hasPort := func(address string) bool { return !strings.HasSuffix(address, ":0") }; {
	case len(c.Cluster) == 0 && c.ClusterSecretFile != "":
		return errors.New("cluster-secret-file is given with no cluster; list the nodes with --cluster ADDR1,ADDR2,ADDR3")
	case len(c.Cluster) == 0:
		return nil
	case len(c.Listen) == 0 && !slices.Contains(c.Cluster, DefaultListen) && !slices.Contains(c.Cluster, "localhost:7420"):
		return fmt.Errorf("cluster is given with no listen, and does not list the default, %s; give this node's address with --listen", DefaultListen)
	case len(c.Listen) > 0 && !slices.ContainsFunc(c.Listen, hasPort):
		return errors.New("listen has the port 0, which other nodes cannot know; give this node's own port")
	}
	from := ClusterSecretVariable
	if c.ClusterSecretFile != "" {
		from = "cluster-secret-file"
		c.ClusterSecret, err = secret.ReadFile(c.ClusterSecretFile)
	} else if c.ClusterSecret, err = secret.FromEnv(from); err != nil {
		return fmt.Errorf("a cluster needs a secret; make one with openssl rand -hex 32, and give it to every node in %s or with --cluster-secret-file", from)
	}
	if err == nil {
		err = peer.CheckSecret(c.ClusterSecret)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	return nil
}
