package plan

import (
	"slices"

	"github.com/meshctl/meshctl/model"
)

// readOnly are the actions that cannot change the cluster, each with any type that it lists and that no snapshot has.
var readOnly = map[Action]model.Type{
	Probe: "", Recheck: "", Verify: "", Wait: "", WaitPublished: "", WaitReady: "", WaitRepaired: "", WaitRollout: "",
	Gate: "", WaitUnenrolled: "", WatchNodes: "Event",
}

// verbs holds what each other action needs on its step's object. A subresource follows a slash.
var verbs = map[Action][]string{
	AddRevision:       {"create", "patch"},
	Adopt:             {"patch"},
	AmendRelease:      {"create", "patch"},
	ApplyCRD:          {"create", "patch"},
	BindVolume:        {"patch"},
	ClearHooks:        {},
	Create:            {"create"},
	CreateNamespace:   {"create"},
	Delete:            {"delete"},
	DisableConversion: {"patch"},
	Edit:              {"patch"},
	ForceDelete:       {"delete"},
	ForceFinalize:     {"update/finalize"},
	Install:           {"create", "update"},
	KeepState:         {"get", "create", "patch", "delete"},
	Merge:             {"create", "patch"},
	Nudge:             {"patch"},
	Reissue:           {"get", "update/status"},
	RemoveFinalizer:   {"patch"},
	RemoveMarks:       {"patch"},
	RemoveWebhooks:    {"patch", "delete"},
	RepairRecord:      {"patch"},
	Replace:           {"patch"},
	RestoreConversion: {"patch"},
	ReviveNamespace:   {"create", "delete"},
	Roll:              {"patch"},
	Rollback:          {},
	RunHook:           {"create", "delete"},
	SaveRequest:       {},
	Sweep:             {},
	Upgrade:           {"create", "update"},
}

// Writes reports whether the step can change the cluster.
func (s Step) Writes() bool {
	_, reads := readOnly[s.Action]
	return !reads
}

// Writes reports whether any step can change the cluster.
func (p *Plan) Writes() bool { return slices.ContainsFunc(p.Steps, Step.Writes) }
