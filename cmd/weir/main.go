// Command weir publishes to, consumes from and operates a weir broker.
package main

import (
	"os"

	"github.com/weirmq/weir/internal/cli"
)

func main() { os.Exit(cli.Main()) }
