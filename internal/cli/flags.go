package cli

import (
	"slices"

	"github.com/urfave/cli/v2"
)

// arity says what follows a flag.
type arity int

const (
	toggle arity = iota
	single
	repeated
)

// flag is the one description of a flag, from which parsing, help and completion all work.
type flag struct {
	name    string
	aliases []string
	arity   arity
	usage   string
	// values, if set, are the only ones accepted.
	values []string
}

func (f flag) named(name string) bool { return f.name == name || slices.Contains(f.aliases, name) }

func (f flag) forUrfave() cli.Flag {
	switch f.arity {
	case toggle:
		return &cli.BoolFlag{Name: f.name, Aliases: f.aliases, Usage: f.usage, DisableDefaultText: true}
	case repeated:
		return &cli.StringSliceFlag{Name: f.name, Aliases: f.aliases, Usage: f.usage, KeepSpace: true}
	default:
		return &cli.StringFlag{Name: f.name, Aliases: f.aliases, Usage: f.usage}
	}
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

var globalFlags = []flag{
	{name: "kubeconfig", arity: single, usage: "read the cluster's address and credentials from `FILE`"},
	{name: "context", aliases: []string{"kube-context"}, arity: single, usage: "use the kubeconfig's context `NAME`"},
	{name: "contexts", arity: repeated, usage: "run on every context that matches `PATTERN`, which may hold *"},
	{name: "as", arity: single, usage: "impersonate `USER`"},
	{name: "as-group", arity: repeated, usage: "impersonate `GROUP`"},
	{
		name: "namespace", aliases: []string{"n"}, arity: single,
		usage: "the control plane's `NAMESPACE`; for check, where to probe",
	},
	{
		name: "output", aliases: []string{"o"}, arity: single, values: []string{"text", "json", "markdown"},
		usage: "`FORMAT`: text, json, or markdown for a pull request's comment",
	},
	{name: "timeout", arity: single, usage: "give each wait this `DURATION` (default 5m)"},
	{name: "profile", arity: repeated, usage: "add the mesh that `FILE` describes"},
	{name: "verbose", aliases: []string{"v"}, usage: "list every object and finding"},
}

var changeFlags = []flag{
	{name: "plan", aliases: []string{"dry-run"}, usage: "show the plan and change nothing"},
	{name: "out", arity: single, usage: "with --plan, save the plan to `FILE` for meshctl apply"},
	{name: "yes", aliases: []string{"y"}, usage: "do not ask for confirmation"},
	{
		name: "backup-dir", arity: single,
		usage: "keep the backup in `DIR` or in s3://BUCKET/PREFIX (default: meshctl/backups in your state folder)",
	},
	{name: "encrypt-to", arity: repeated, usage: "encrypt the backup or the saved plan to this age `RECIPIENT`"},
	{name: "no-encrypt", usage: "accept plain text in a bucket, since all its readers may have your Secrets"},
	{name: "decrypt-with", arity: single, usage: "open an encrypted backup or plan with the age key in `FILE`"},
	{name: "max-clusters", arity: single, usage: "with --contexts, change `N` clusters at a time (default 1)"},
	{
		name: "lock-namespace", arity: single,
		usage: "keep the lock and the run record in `NAMESPACE` (default \"default\")",
	},
	allowFlag,
	{name: "reason", arity: single, usage: "keep this `TEXT` with the run in meshctl history"},
	{
		name: "gate", arity: repeated,
		usage: "go on only while the shell's `COMMAND` succeeds: first, and after each wave and stage",
	},
	{name: "no-gate", usage: "go on without the gate that the job has had"},
	{name: "soak", arity: single, usage: "keep asking the gates for this `DURATION` after each wave"},
	{
		name: "on-failure", arity: single, values: []string{"pause", "abort"},
		usage: "`POLICY` for a failed gate: pause (default), or abort to take the change back",
	},
}

var allowFlag = flag{name: "allow", arity: repeated, usage: "accept the blockers with this `CODE`"}

var forceFlags = []flag{
	{
		name: "remove-finalizer", arity: repeated,
		usage: "remove the finalizer `NAME` from the objects that are being deleted",
	},
	{name: "force-pods", usage: "delete pods on dead nodes without their kubelet's confirmation"},
}

var crdsFlag = flag{
	name: "crds", arity: single, values: []string{"block", "keep", "delete"},
	usage: "`POLICY` for CRDs that hold your resources: block (default), keep or delete",
}

var keepVolumesFlag = flag{
	name: "keep-volumes", usage: "keep the control plane's volumes, and the Secrets that open them",
}

var uninstallFlags = slices.Concat([]flag{
	{name: "release", arity: single, usage: "remove the Helm release `NAMESPACE/NAME` instead of a mesh"},
	{name: "revision", arity: single, usage: "remove only the control plane of revision `NAME`"},
}, removalFlags)

var removalFlags = []flag{
	{
		name: "foreign", arity: single, values: []string{"block", "keep", "delete"},
		usage: "`POLICY` for other software in the mesh's namespaces: block (default), keep or delete",
	},
	crdsFlag,
	{
		name: "workloads", arity: single, values: []string{"block", "keep", "unmesh"},
		usage: "`POLICY` for meshed workloads: block (default), keep or unmesh",
	},
	{name: "purge", usage: "short for --foreign delete --crds delete --workloads unmesh"},
	keepVolumesFlag,
	{name: "keep-namespace", usage: "leave the namespaces, and all else in them"},
	{
		name: "ignore", arity: repeated,
		usage: "let `KIND/NAME` go with its namespace, as the platform's own; NAME may hold *",
	},
	{name: "no-hooks", usage: "skip the charts' delete hooks"},
}

var chartFlags = []flag{
	{
		name: "version", arity: single,
		usage: "the `VERSION` of the mesh or of its control-plane chart (default: the newest, but an upgrade that " +
			"gives values keeps the installed one)",
	},
	chartsFlag,
	{name: "chart-version", arity: repeated, usage: "choose the chart of one component, as `COMPONENT:VERSION`"},
	{name: "with", arity: repeated, usage: "add these `COMPONENTS`, separated by commas"},
	{
		name: "values", aliases: []string{"f"}, arity: repeated,
		usage: "read values from [COMPONENT:]`FILE`, or - for standard input",
	},
	{name: "set", arity: repeated, usage: "set [COMPONENT:]`KEY=VALUE`"},
	{name: "set-string", arity: repeated, usage: "set [COMPONENT:]`KEY=TEXT`"},
	{name: "set-file", arity: repeated, usage: "set [COMPONENT:]`KEY=FILE` to the file's content"},
	{name: "revision", arity: single, usage: "the control plane's revision `NAME`, for a canary"},
	adoptFlag,
}

var (
	chartsFlag = flag{
		name: "charts", arity: single, usage: "take the charts from `SOURCE`: a folder, a repository URL or oci://…",
	}
	environmentFlag = flag{name: "environment", arity: single, usage: "pick the file's environment `NAME`"}
	adoptFlag       = flag{name: "adopt", usage: "take over, in place, objects that no Helm release owns"}
	restartFlag     = flag{name: "restart", usage: "afterwards, roll the workloads whose proxy is outdated"}
	noRollbackFlag  = flag{name: "no-rollback", usage: "on failure, leave everything as it is for inspection"}
)

// pruneFlags are the choices of an uninstall, for the components that --prune removes.
var pruneFlags = slices.Concat(removalFlags, forceFlags)

var applyFlags = slices.Concat([]flag{
	chartsFlag, environmentFlag, adoptFlag, restartFlag, noRollbackFlag, onlyFlag,
	{name: "prune", usage: "remove the components that the file does not list, as uninstall would"},
}, pacingFlags, pruneFlags)

var kubeVersionFlag = flag{
	name: "kube-version", arity: single,
	usage: "with no cluster, render for this `VERSION` of Kubernetes (default " + defaultKubernetes + ")",
}

var templateFlags = []flag{chartsFlag, environmentFlag, kubeVersionFlag}

const defaultKubernetes = "1.34.0"

var waveFlags = []flag{
	{name: "max-parallel", arity: single, usage: "restart workloads in waves of at most `N` (default 3)"},
	{name: "first", arity: repeated, usage: "restart the workloads of `NAMESPACE`, which may hold *, first"},
	{name: "last", arity: repeated, usage: "restart the workloads of `NAMESPACE`, which may hold *, last"},
}

var restartFlags = slices.Concat([]flag{
	{
		name: "namespace", aliases: []string{"n"}, arity: repeated,
		usage: "restart only in `NAMESPACE` (default: in all)",
	},
	{name: "exclude", arity: repeated, usage: "leave out `NAMESPACE`, which may hold *"},
	{
		name: "selector", aliases: []string{"l"}, arity: single,
		usage: "restart only the workloads whose labels match `SELECTOR`",
	},
	{name: "settings", usage: "also roll those from before the control plane's last change"},
}, waveFlags)

var stageFlags = []flag{
	{name: "until", arity: single, usage: "pause after `STAGE`; the same command without it goes on"},
	{name: "abort", usage: "take the unfinished job back"},
}

var pacingFlags = slices.Concat(stageFlags, waveFlags)

var onlyFlag = flag{name: "only", arity: repeated, usage: "in a canary, move only `NAMESPACE`, and pause"}

var canaryFlags = slices.Concat([]flag{
	{name: "canary", usage: "upgrade by way of a new revision, in the stages install, move and retire"},
	{name: "stepwise", usage: "cross several minor versions, with a stage for each step and restarts between"},
	onlyFlag,
}, pacingFlags)

var outdatedFlags = []flag{
	{
		name: "charts", arity: single,
		usage: "take the versions on offer from `SOURCE` (default: the vendor's repository)",
	},
	{name: "within", arity: single, usage: "look this `DURATION` ahead (default 30d)"},
	{name: "kube-version", arity: single, usage: "ask whether the mesh supports this `VERSION` of Kubernetes"},
}

var rotateFlags = slices.Concat([]flag{
	{name: "anchor-cert", arity: single, usage: "take the new trust anchor from `FILE` (default: generate one)"},
	{name: "anchor-key", arity: single, usage: "sign a generated issuer with the anchor's key in `FILE`"},
	{name: "issuer-cert", arity: single, usage: "take the new issuer from `FILE` (default: generate one)"},
	{name: "issuer-key", arity: single, usage: "take its key from `FILE`"},
	{name: "csr", arity: single, usage: "write a request for the new issuer to `FILE`, and pause until it is signed"},
	{name: "validity", arity: single, usage: "make a generated issuer last this `DURATION` (default: as the old one)"},
}, pacingFlags)

var migrateFlags = slices.Concat([]flag{
	{name: "from", arity: single, usage: "the `MESH` that the workloads leave"},
	{name: "to", arity: single, usage: "the `MESH` that they join"},
	{name: "ambient", usage: "leave sidecars for the same mesh's node proxies"},
	{name: "namespace", aliases: []string{"n"}, arity: repeated, usage: "move only `NAMESPACE` (default: all)"},
}, pacingFlags)
