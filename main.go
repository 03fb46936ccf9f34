// Command meshctl installs, upgrades and uninstalls service meshes safely, and repairs namespaces stuck in Terminating.
package main

import (
	_ "embed"
	"os"

	"github.com/meshctl/meshctl/internal/cli"
)

// The manual's list of findings is also what "meshctl explain" prints.
//
//go:embed docs/findings.md
var findings string

// version is set by release builds.
var version string

func main() {
	os.Exit(cli.Run(os.Args, cli.Program{Version: version, Findings: findings}))
}
