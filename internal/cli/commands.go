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

// allFlags lets a command's own flag take the place of a global one of its name.
func (c *command) allFlags() []flag {
	global := slices.DeleteFunc(slices.Clone(globalFlags), func(f flag) bool {
		_, own := findFlag(c.flags, f.name)
		return own
	})
	if c.changes {
		return slices.Concat(c.flags, changeFlags, global)
	}
	return slices.Concat(c.flags, global)
}

func commands() []command {
	return []command{
		{
			name: "status", summary: "List the installed meshes and their components", run: operation(status),
			examples: []string{"status", "status --contexts 'prod-*' -o json"},
		},
		{
			name: "install", summary: "Install a mesh, and prove that it works", argsUsage: "MESH", minArgs: 1,
			maxArgs: 1,
			changes: true, flags: chartFlags, run: operation(deploy),
			examples: []string{
				"install linkerd --with viz --plan", "install istio --version 1.30.3 --with ztunnel",
				"install kuma --charts ./charts -f values.yaml",
			},
		},
		{
			name: "upgrade", summary: "Upgrade a whole mesh, and roll back on failure",
			argsUsage: "[MESH]", maxArgs: 1, changes: true, run: operation(deploy),
			flags: slices.Concat(chartFlags, []flag{restartFlag, noRollbackFlag}, canaryFlags),
			examples: []string{
				"upgrade --version edge-26.8.3 --plan",
				"upgrade linkerd --version edge-26.8.3 --set viz:tap.replicas=2 --restart",
				"upgrade istio --version 1.30.3 --canary --only shop", "upgrade istio --version 1.30.3 --stepwise",
			},
		},
		{
			name: "uninstall", summary: "Remove a mesh or a Helm release, and leave nothing behind",
			argsUsage: "[MESH]", maxArgs: 1,
			changes: true, flags: slices.Concat(uninstallFlags, forceFlags, waveFlags), run: operation(uninstall),
			examples: []string{
				"uninstall linkerd --plan", "uninstall linkerd --foreign keep --workloads unmesh",
				"uninstall istio --revision 1-29",
				"uninstall --release monitoring/prometheus-adapter --yes",
			},
		},
		{
			name: "repair-namespace", summary: "Free a namespace that is stuck in Terminating",
			argsUsage: "NAME...", maxArgs: math.MaxInt,
			changes: true, run: operation(repair),
			flags: slices.Concat([]flag{
				{name: "all", usage: "repair every terminating namespace"},
				{
					name:  "force-finalize",
					usage: "as a last resort, empty the namespace's finalizers and strand what it holds",
				},
			}, forceFlags),
			examples: []string{
				"repair-namespace linkerd --plan", "repair-namespace --all --yes",
				"repair-namespace shop --remove-finalizer example.com/cleanup",
			},
		},
		{
			name: "cleanup", summary: "Remove orphaned APIServices, webhooks, CRDs and objects",
			changes: true, flags: slices.Concat([]flag{crdsFlag, keepVolumesFlag}, forceFlags), run: operation(cleanUp),
			examples: []string{"cleanup --plan", "cleanup --crds keep --yes"},
		},
		{
			name: "check", summary: "Prove that injection, webhooks and APIServices work",
			argsUsage: "[MESH]", maxArgs: 1, run: operation(check),
			flags: []flag{
				{
					name: "burst", arity: single,
					usage: "also send `N` dry-run pods at once, at most 200, and report the injector's latency",
				},
				{name: "strict", usage: "fail on warnings too"},
			},
			examples: []string{"check", "check linkerd --burst 20 --strict"},
		},
		{
			name: "outdated", summary: "Say when support and certificates end, and what is on offer",
			argsUsage: "[MESH]", maxArgs: 1, flags: outdatedFlags, run: operation(outdated),
			examples: []string{"outdated", "outdated istio --within 90d --kube-version 1.36 --contexts '*'"},
		},
		{
			name: "restart", summary: "Roll the workloads whose proxy is missing or outdated", argsUsage: "[MESH]",
			maxArgs: 1, changes: true, run: operation(restart),
			flags: restartFlags,
			examples: []string{
				"restart --plan", "restart linkerd -n shop --max-parallel 1",
				"restart --first staging --gate ./smoke-test.sh --soak 2m",
			},
		},
		{
			name: "rotate", summary: "Replace an issuer or trust anchor without cutting traffic",
			argsUsage: "issuer|anchor [MESH]", minArgs: 1, maxArgs: 2, changes: true, flags: rotateFlags,
			run: operation(rotate),
			examples: []string{
				"rotate anchor --plan", "rotate anchor linkerd --until trust-both",
				"rotate issuer --anchor-key anchor.pem",
			},
		},
		{
			name: "migrate", summary: "Move workloads to another mesh, or to ambient mode", changes: true,
			flags: migrateFlags, run: operation(migrate),
			examples: []string{
				"migrate --from linkerd --to istio --plan", "migrate --from istio --to istio --ambient -n shop",
			},
		},
		{
			name: "apply", summary: "Apply an installation file or a saved plan",
			argsUsage: "FILE",
			minArgs:   1, maxArgs: 1, changes: true, flags: applyFlags, run: operation(apply),
			examples: []string{
				"apply mesh.yaml --plan", "apply mesh.yaml --prune",
				"apply mesh.yaml --contexts '*' --gate ./smoke-test.sh",
				"apply plan.json --yes",
			},
		},
		{
			name: "export", summary: "Write a mesh as an installation file, or for Flux or Argo CD",
			argsUsage: "[MESH|FILE]", maxArgs: 1, run: export,
			flags: []flag{
				{name: "out", arity: single, usage: "save it to `FILE`"},
				{
					name: "format", arity: single, values: []string{"flux", "argocd"},
					usage: "write the objects of a `CONTROLLER`: flux or argocd",
				},
				{name: "charts", arity: single, usage: "prove it with the charts in `SOURCE`, and name that in it"},
				{name: "yes", aliases: []string{"y"}, usage: "replace a file that has other content, without asking"},
				allowFlag, environmentFlag, kubeVersionFlag,
			},
			examples: []string{
				"export --out mesh.yaml", "export istio --format flux",
				"export mesh.yaml --format argocd",
			},
		},
		{
			name: "review", summary: "Judge what Flux or Argo CD would do with some files", argsUsage: "PATH...",
			minArgs: 1, maxArgs: math.MaxInt, run: operation(review),
			flags: []flag{
				{name: "prune", usage: "take the files to be complete, and judge what they lack as removed"},
				{
					name: "namespace", aliases: []string{"n"}, arity: single,
					usage: "the `NAMESPACE` of the objects that name none",
				},
				chartsFlag, allowFlag,
			},
			examples: []string{"review clusters/prod", "review - --prune -o markdown"},
		},
		{
			name: "diff", summary: "Compare the cluster with a file, or with its own releases",
			argsUsage: "[FILE]", maxArgs: 1, run: diff,
			flags: append([]flag{
				{name: "against", arity: single, usage: "compare with the earlier `FILE` instead, and with no cluster"},
				allowFlag,
			}, templateFlags...),
			examples: []string{"diff mesh.yaml", "diff", "diff mesh.yaml --against earlier.yaml"},
		},
		{
			name: "template", summary: "Print an installation file's manifests, with no cluster",
			argsUsage: "FILE",
			minArgs:   1, maxArgs: 1, flags: templateFlags, run: template, examples: []string{"template mesh.yaml"},
		},
		{
			name: "images", summary: "List an installation file's images, with no cluster",
			argsUsage: "FILE",
			minArgs:   1, maxArgs: 1, flags: templateFlags, run: images, examples: []string{"images mesh.yaml"},
		},
		{
			name: "history", summary: "List a mesh's past states, and who changed it", argsUsage: "[MESH]", maxArgs: 1,
			run:      operation(history),
			examples: []string{"history", "history istio -o json"},
		},
		{
			name: "rollback", summary: "Return every release of a mesh to a past state", argsUsage: "[MESH]",
			maxArgs: 1,
			changes: true, run: operation(rollback),
			flags: append([]flag{
				{name: "to", arity: single, usage: "return to state `N` of the history (default: the one before)"},
				restartFlag, {name: "abort", usage: "take back an unfinished rollback that goes by canary"},
			}, waveFlags...),
			examples: []string{"rollback --plan", "rollback linkerd --to 2 --restart"},
		},
		{
			name: "restore", summary: "Bring back what a run deleted or changed", argsUsage: "BACKUP-FILE", minArgs: 1,
			maxArgs: 1, changes: true, run: operation(restore),
			flags: append([]flag{
				{name: "ignore", arity: repeated, usage: "leave `KIND/NAME` out; NAME may hold *"},
			}, waveFlags...),
			examples: []string{
				"restore uninstall-20260102-150405-abcd.json",
				"restore s3://backups/mesh/uninstall-20260102-150405-abcd.json.age --decrypt-with key.txt --plan",
			},
		},
		{
			name: "backups", summary: "List the backups in a folder or a bucket", run: backups,
			flags: []flag{
				{name: "backup-dir", arity: single, usage: "look in `PLACE`, a folder or s3://BUCKET/PREFIX"},
				{name: "decrypt-with", arity: single, usage: "open encrypted ones with the key in `FILE`"},
			},
			examples: []string{"backups", "backups --backup-dir s3://backups/mesh --decrypt-with key.txt"},
		},
		{
			name: "explain", summary: "Say what a finding means and what to do about it", argsUsage: "[CODE]",
			maxArgs: 1, run: explain,
			examples: []string{"explain orphaned-apiservice", "explain"},
		},
		{
			name: "completion", summary: "Print the completion script for bash, zsh or fish", argsUsage: "SHELL",
			minArgs: 1, maxArgs: 1, run: completion,
			examples: []string{"completion bash", "completion fish"},
		},
		{name: "version", summary: "Print meshctl's version", run: printVersion, examples: []string{"version"}},
	}
}
