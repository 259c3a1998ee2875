package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/weirmq/weir/internal/amqp"
	"github.com/weirmq/weir/internal/syntax"
	"github.com/weirmq/weir/internal/yamlfile"
)

// Flags holds the options given on a command line, until the file has been read.
type Flags struct {
	file  string
	given map[string][]string
}

// AddFlags adds --config, and a flag for each option.
func AddFlags(flags *pflag.FlagSet) *Flags {
	f := &Flags{given: map[string][]string{}}
	flags.Var(syntax.Text[string]("FILE").Flag(&f.file), "config", "read this YAML file; flags override it")
	for _, o := range new(Config).options() {
		syntax.AddFlag(flags, o.name, syntax.FlagFunc(o.value.Type(), func(text string) error {
			f.given[o.name] = append(f.given[o.name], text)
			return o.value.Set(text)
		}), o.usage)
	}
	return f
}

// Load reads the file, if one was named, and lays the flags over it. It changes
// nothing, and refuses whatever [Config.Apply] would.
func (f *Flags) Load(ctx context.Context) (*Config, error) {
	c := &Config{}
	if f.file != "" {
		var err error
		if c, err = Read(f.file); err != nil {
			return nil, err
		}
	}
	if err := f.override(c); err != nil {
		return nil, err
	}
	if err := c.completeCluster(); err != nil {
		return nil, err
	}
	if len(c.Listen) == 0 {
		c.Listen = []string{DefaultListen}
	}
	if !c.Memory {
		c.Data = cmp.Or(c.Data, DefaultData)
	}
	c.Drain = cmp.Or(c.Drain, defaultDrain)
	return c, c.rehearse(ctx)
}

// Read returns what a file says, with no flags or defaults.
func Read(file string) (*Config, error) {
	data, err := yamlfile.ReadFile("config", file)
	if err != nil {
		return nil, err
	}
	return parse(file, data)
}

func (f *Flags) override(c *Config) error {
	var flags Config
	f.set(&flags)
	// A flag also overrides what it cannot be combined with.
	if flags.Memory {
		c.Data = ""
	}
	if flags.Data != "" {
		c.Memory = false
	}
	if flags.Plaintext {
		c.TLSCert, c.TLSKey = "", ""
	}
	if flags.TLSCert != "" {
		c.Plaintext = false
	}
	if len(flags.Listen) > 0 {
		c.Listen = nil
	}
	if len(flags.Cluster) > 0 {
		c.Cluster = nil
	}
	if len(flags.AMQP) > 0 {
		c.AMQP = nil
	}
	if len(flags.VirtualHosts) > 0 {
		c.VirtualHosts = nil
	}
	if len(flags.Hosts) > 0 {
		c.Hosts = nil
	}
	f.set(c)
	_, err := c.conflict()
	return err
}

func (f *Flags) set(c *Config) {
	for _, o := range c.options() {
		for _, text := range f.given[o.name] {
			_ = o.value.Set(text) // It passed when it was given.
		}
	}
}

// conflict finds options that do not go together, and names one of them.
func (c *Config) conflict() (option string, err error) {
	switch {
	case c.Memory && c.Data != "":
		return "memory", errors.New("both data and memory are given; choose one")
	case c.TLSCert != "" && c.TLSKey == "":
		return "tls-cert", errors.New("tls-cert is given with no tls-key; give both")
	case c.TLSCert == "" && c.TLSKey != "":
		return "tls-key", errors.New("tls-key is given with no tls-cert; give both")
	case c.Plaintext && c.TLSCert != "":
		return "plaintext", errors.New("both plaintext and tls-cert are given; choose one")
	}
	for i, addr := range c.Listen {
		if slices.Contains(c.Listen[:i], addr) && !strings.HasSuffix(addr, ":0") {
			return "listen", fmt.Errorf("listen has %s twice; remove one", addr)
		}
	}
	for i, addr := range c.AMQP {
		if slices.Contains(slices.Concat(c.Listen, c.AMQP[:i]), addr) && !strings.HasSuffix(addr, ":0") {
			return "amqp", fmt.Errorf("%s is given twice; amqp needs an address of its own", addr)
		}
	}
	if err := amqp.CheckVirtualHosts(c.VirtualHosts); err != nil {
		return "amqp-vhost", err
	}
	return c.clusterConflict()
}
