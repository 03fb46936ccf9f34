package cli

import (
	"math"
	"slices"
)

// command is the one description of a command.
type command struct {
	name      string
	summary   string
	argsUsage string
	examples  []string
	minArgs   int
	maxArgs   int
	changes   bool
	flags     []flag
	run       func(*session) error
}

func (c *command) allFlags() []flag {
	if c.changes {
		return slices.Concat(c.flags, changeFlags, globalFlags)
	}
	return slices.Concat(c.flags, globalFlags)
}

func commands() []command {
	return []command{
		{
			name: "status", summary: "List the installed meshes and their components", run: operation(status),
			examples: []string{"status", "status -o json"},
		},
		//DEPLOY
		{
			name: "uninstall", summary: "Remove a mesh, or any Helm release, and leave nothing behind", argsUsage: "[MESH]", maxArgs: 1,
			changes: true, flags: slices.Concat(uninstallFlags, forceFlags), run: operation(uninstall),
			examples: []string{
				"uninstall linkerd --plan", "uninstall linkerd --foreign keep --workloads unmesh", "uninstall istio --revision 1-29",
				"uninstall --release monitoring/prometheus-adapter --yes",
			},
		},
		{
			name: "repair-namespace", summary: "Free a namespace that is stuck in Terminating, at its cause", argsUsage: "NAME...", maxArgs: math.MaxInt,
			changes: true, run: operation(repair),
			flags: slices.Concat([]flag{
				{name: "all", usage: "repair every terminating namespace"},
				{name: "force-finalize", usage: "as a last resort, empty the namespace's finalizers and strand what it holds"},
			}, forceFlags),
			examples: []string{"repair-namespace linkerd --plan", "repair-namespace --all --yes", "repair-namespace shop --remove-finalizer example.com/cleanup"},
		},
		{
			name: "cleanup", summary: "Remove orphaned APIServices, webhooks, CRDs and stranded objects",
			changes: true, flags: slices.Concat([]flag{crdsFlag}, forceFlags), run: operation(cleanUp),
			examples: []string{"cleanup --plan", "cleanup --crds keep --yes"},
		},
		//HEALTH
		{
			name: "apply", summary: "Carry out a saved plan", argsUsage: "PLAN-FILE", minArgs: 1, maxArgs: 1, changes: true, run: operation(apply),
			examples: []string{"uninstall linkerd --plan --out plan.json", "apply plan.json --yes"},
		},
		//RESTORE
		{
			name: "explain", summary: "Say what a finding means and what to do about it", argsUsage: "[CODE]", maxArgs: 1, run: explain,
			examples: []string{"explain", "explain orphaned-apiservice"},
		},
		{
			name: "completion", summary: "Print the completion script for bash, zsh or fish", argsUsage: "SHELL", minArgs: 1, maxArgs: 1, run: completion,
			examples: []string{"completion bash", "completion fish"},
		},
		{name: "version", summary: "Print meshctl's version", run: printVersion, examples: []string{"version"}},
	}
}
