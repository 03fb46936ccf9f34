// Package plan turns what was observed into ordered steps. It takes values and returns values.
package plan

import (
	"slices"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Plan is what a command would do, and what stands in its way.
type Plan struct {
	// Title says what the plan is for, such as "Uninstall linkerd edge-26.8.3".
	Title string `json:"title"`
	// Subject tells this job from others of the same command, so that a rerun finds its run record.
	Subject  string         `json:"subject"`
	Findings model.Findings `json:"findings"`
	// Steps come in an order in which they could run one by one.
	Steps []Step         `json:"steps"`
	Kept  []cleanup.Kept `json:"kept,omitempty"`
	Notes []string       `json:"notes,omitempty"`
	// Backup is what must be saved before the first change.
	Backup []model.Target `json:"backup,omitempty"`
	// Affected are the objects that the plan destroys or changes, without those that controllers renew.
	Affected []model.Target `json:"stakes,omitempty"`
	Ledger   Ledger         `json:"ledger,omitzero"`
	// Expected selects what may appear during a teardown without being foreign.
	Expected Expected `json:"expected,omitzero"`
	// Impact is worked out afresh whenever the plan is, so a saved one lacks it.
	Impact model.Impact `json:"-"`
	// Suspects are the fail-closed webhooks that look healthy and that the plan's writes will pass.
	// Only a probe can clear them.
	Suspects []cleanup.Interceptor `json:"-"`
	// DryRuns are the writes to put to admission.
	// If one fails, the plan is made again from a snapshot that has the answer.
	DryRuns []model.DryRun `json:"-"`

	// departing are the releases that a teardown removes whole.
	departing []*model.Release
}

// Ledger is what a rerun needs to know once the evidence has been deleted.
type Ledger struct {
	Homes []model.Target `json:"homes,omitempty"`
	// OtherNamespaces are those, beside the homes, that the job deletes because nothing foreign was in them.
	OtherNamespaces []model.Target `json:"lodgings,omitempty"`
	// Claimed holds the UIDs of the mesh's objects that no release record lists.
	Claimed []string `json:"claimed,omitempty"`
	// Unconverted are the CRDs whose conversion webhook has been turned off.
	Unconverted []model.Target `json:"unconverted,omitempty"`
	// Rolling holds the UIDs of the workloads that the job rolls.
	Rolling []string `json:"rolling,omitempty"`
	// Baselines holds, by "namespace/name", where each release that the job changes stood before it.
	Baselines map[string]Baseline `json:"baselines,omitempty"`
	// ProxySettings are the fields that the job changes and that running proxies lack until they restart.
	ProxySettings []string `json:"proxySettings,omitempty"`
	// Done holds the IDs of finished steps that must not run twice.
	Done []string `json:"done,omitempty"`
	// Began is when the job was first recorded, by the API server's clock.
	Began time.Time `json:"-"`
}

// Baseline is a release's history before a job first touched it.
type Baseline struct {
	// Newest tells the job's own revisions, which are later, from other people's.
	Newest int `json:"newest"`
	// Deployed is the revision to roll back to, or 0.
	Deployed int `json:"deployed"`
	// Untouched is set until the job's Helm action begins. Until then, any new revision is somebody else's.
	Untouched bool `json:"untouched,omitempty"`
	// Written is the last revision that the job began. A later one is somebody else's.
	Written int `json:"written,omitempty"`
}

// Expected describes what the departing software makes for itself.
type Expected struct {
	Runtime model.Runtime `json:"runtime,omitzero"`
	Homes   []string      `json:"homes,omitempty"`
	Ignore  model.Matches `json:"ignore,omitempty"`
	// Services are the departing Services. A webhook that calls only these is the departing software's own.
	Services []model.Key `json:"services,omitempty"`
	// Spared are run-time objects that the plan keeps.
	Spared []model.Key `json:"spared,omitempty"`
}

// Blocked reports whether a finding stops the plan.
func (p *Plan) Blocked() bool { return p.Findings.Has(model.Blocker) }

// Deploys reports whether the plan installs or upgrades a release, named "namespace/name".
func (p *Plan) Deploys(release string) bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool {
		return (s.Action == Install || s.Action == Upgrade) && s.Release == release
	})
}

// Action says what a step does.
type Action string

// The actions. docs/scripting.md describes each.
const (
	Delete            Action = "delete"
	Wait              Action = "wait"
	RemoveWebhooks    Action = "remove-webhooks"
	RemoveFinalizer   Action = "remove-finalizer"
	RemoveMarks       Action = "remove-marks"
	RunHook           Action = "run-hook"
	ClearHooks        Action = "clear-hooks"
	Sweep             Action = "sweep"
	WatchNodes        Action = "watch-nodes"
	Recheck           Action = "recheck"
	Verify            Action = "verify"
	Roll              Action = "roll"
	WaitRollout       Action = "wait-rollout"
	WaitUnenrolled    Action = "wait-unenrolled"
	Nudge             Action = "nudge"
	WaitRepaired      Action = "wait-repaired"
	ForceDelete       Action = "force-delete"
	ForceFinalize     Action = "force-finalize"
	ReviveNamespace   Action = "revive-namespace"
	DisableConversion Action = "disable-conversion"
	RestoreConversion Action = "restore-conversion"
	CreateNamespace   Action = "create-namespace"
	ApplyCRD          Action = "apply-crd"
	Adopt             Action = "adopt"
	RepairRecord      Action = "repair-record"
	Install           Action = "install"
	Upgrade           Action = "upgrade"
	Rollback          Action = "rollback"
	WaitReady         Action = "wait-ready"
	Probe             Action = "probe"
	Create            Action = "create"
	Replace           Action = "replace"
	Merge             Action = "merge"
	BindVolume        Action = "bind-volume"
	AddRevision       Action = "add-revision"
	Edit              Action = "edit"
	AmendRelease      Action = "amend-release"
	KeepState         Action = "keep-state"
	Reissue           Action = "reissue"
	SaveRequest       Action = "save-request"
	WaitPublished     Action = "wait-published"
	Gate              Action = "gate"
)

// Trigger says when a step runs. The zero value is the ordinary course.
type Trigger string

// The exceptional triggers.
const (
	// BeforeLock runs after the backup and before the lock, which its object would otherwise refuse.
	BeforeLock Trigger = "before-lock"
	// Always runs at the end, also after a failure or an interrupt.
	Always Trigger = "always"
	// OnFailure runs only after a failure.
	OnFailure Trigger = "on-failure"
)

// State says how far a step got.
type State string

// The states of a step.
const (
	Pending State = "pending"
	Running State = "running"
	Done    State = "done"
	Failed  State = "failed"
	Skipped State = "skipped"
)

// Step is one thing to do, as plain data. Which of the optional fields are set depends on the action.
type Step struct {
	ID        string    `json:"id"`
	Action    Action    `json:"action"`
	Object    model.Ref `json:"object"`
	UID       string    `json:"uid,omitempty"`
	Component string    `json:"component"`
	Reason    string    `json:"reason"`
	After     []string  `json:"after"`
	When      Trigger   `json:"when,omitempty"`
	State     State     `json:"state"`

	// Needs are those of After that must have succeeded, in a restore.
	// There the others only set the order, and a failure stops nothing else.
	Needs []string `json:"needs,omitempty"`
	// Targets are the objects that the step waits for or looks at.
	Targets []model.Target `json:"targets,omitempty"`
	// PodsOf are workloads whose pods a wait includes.
	PodsOf []model.Key `json:"podsOf,omitempty"`
	// Missing are Services whose absence justifies the step. It fails if one has come back.
	Missing []model.Key `json:"missing,omitempty"`
	// Names are webhook entries, finalizers, or proxy containers.
	Names []string `json:"names,omitempty"`
	// Labels and Annotations are keys to remove.
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	// Release is "namespace/name", and Index picks one of its hooks, or one object of a backup.
	Release string `json:"release,omitempty"`
	Index   int    `json:"index,omitempty"`
	// Mesh and Proxy say what a rollout must end with.
	Mesh  string     `json:"mesh,omitempty"`
	Proxy *ProxyGoal `json:"proxy,omitempty"`
	// Wave numbers, from 1, the group of restarts that the step belongs to or is the gate of.
	Wave int `json:"wave,omitempty"`
	// Changes are what an install or upgrade does to each object.
	Changes []Change `json:"changes,omitempty"`
}

// Target pins the step's object to the UID that was planned for.
func (s Step) Target() model.Target { return model.Target{Ref: s.Object, UID: s.UID} }

// ProxyGoal is the state in which a rollout must leave the pods.
type ProxyGoal struct {
	Present bool `json:"present"`
	// Version is empty if any will do.
	Version string `json:"version,omitempty"`
	// Revision, unless empty, is the one that must inject them.
	Revision string `json:"revision,omitempty"`
}

// Change is what happens to one object of a release.
type Change struct {
	// Action is "create", "change", "delete" or "keep".
	Action string    `json:"action"`
	Object model.Ref `json:"object"`
	// Diff is a unified diff, with secret and generated values masked.
	Diff string `json:"diff,omitempty"`
	// Settings are the fields of the live object that change.
	Settings []model.SettingChange `json:"settings,omitempty"`
}
