package jobs

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Change alters an object, and nothing more when it is used again. It is a function and not a patch, so that it can be
// put to the version that is live at the moment of the write.
type Change = func(*unstructured.Unstructured) error

// Phase is what one plan of a stage does.
type Phase struct {
	Name string
	// Goal is what the run record holds from this phase on.
	Goal json.RawMessage
	Mesh *cleanup.Mesh
	// Deployment comes first, if there is one. Removal names a revision to uninstall, and stands alone.
	Deployment *Deployment
	Removal    string
	// First run one after another. Then each group of Restarts follows the one before, and Last come at the end.
	First    []Step
	Restarts [][]Restart
	Last     []Step
	// Serving are objects of the control plane that must be usable again before Last.
	Serving []model.Ref
	// Injected is set if the restarts need the injector.
	Injected bool
	// Optional phases are passed over unless they change an object or a release.
	Optional bool
	// Final is set if the phase gives up the way back.
	Final    bool
	Findings model.Findings
	Notes    []string
}

// Step is a plan's step, with what a plan cannot hold.
type Step struct {
	plan.Step
	// Change is an edit's. The step is left out if that would change nothing.
	Change Change
	// Data is what a Secret or a file gets. Without any, the Secret goes.
	Data map[string][]byte
	// Dated is set if pods are told apart by whether they are older than this write.
	Dated bool
	// Holds reports whether a target has what the step waits for.
	Holds     func(*unstructured.Unstructured) bool
	Amendment *Amendment
}

// Restart is a workload to roll, with any change that its template gets in the same write.
type Restart struct {
	plan.Restarting
	Change Change
}

// Restarting returns the restart that gives a workload the proxy of a version.
func Restarting(w *cleanup.Workload, why, version string) Restart {
	return Restart{Restarting: plan.Restarting{
		Workload: w, Why: why,
		Goal: plan.ProxyGoal{Present: true, Version: version},
	}}
}

// Amendment is a revision that is stored and not deployed, so that no later upgrade undoes the job's edits.
type Amendment struct {
	Part *cleanup.Part
	// Change is made to the manifest, and first to the Live objects, which have the step's reason.
	Change Change
	Live   []*model.Object
	// Values changes the release's values.
	Values func(map[string]any) error
	// Omit leave the manifest.
	Omit []model.Key
	// Identity takes the place of the release's.
	Identity *identity.Pair
}

// Deployment is some releases to deploy, one of which is a control plane's.
type Deployment struct {
	Releases []Release
	// Revision is the control plane's. Beside is the one that it inherits from, if it has no release yet.
	Revision string
	Beside   *cleanup.Part
	// Stored is set if the releases go to stored revisions, which need no charts. State names those in the history.
	Stored bool
	State  string
}

// Release is one of a deployment's.
type Release struct {
	// Part is nil for a control plane that is to be installed.
	Part *cleanup.Part
	// Set holds values to lay over those that it has.
	Set map[string]any
	// Returns is the stored revision to deploy, or 0 for the deployed one.
	Returns   int
	TakesFrom *model.Release
}

// Edit returns a step for each of some objects.
func Edit(reason string, change Change, objects ...*model.Object) (steps []Step) {
	for _, o := range objects {
		steps = append(steps, Step{
			Step: plan.Step{Action: plan.Edit, Object: o.Ref, UID: o.UID, Reason: reason}, Change: change,
		})
	}
	return steps
}

// Create returns the step that makes an object, by a change to an empty one.
func Create(reason string, change Change, ref model.Ref) Step {
	return Edit(reason, change, &model.Object{Ref: ref})[0]
}

// Delete returns a step for each of some objects.
func Delete(reason string, objects ...*model.Object) (steps []Step) {
	for _, o := range objects {
		steps = append(steps, Step{Step: plan.Step{Action: plan.Delete, Object: o.Ref, UID: o.UID, Reason: reason}})
	}
	return steps
}

// Amend returns the step for an amendment.
func Amend(reason string, a Amendment) Step {
	return Step{Step: plan.Step{Action: plan.AmendRelease, Reason: reason}, Amendment: &a}
}

// Behind returns the phase's own form of a step of its plan.
func (p *Phase) Behind(step plan.Step) Step {
	for _, own := range slices.Concat(p.First, p.Last) {
		if own.Action == step.Action && own.Object == step.Object && own.Index == step.Index {
			return own
		}
	}
	for _, r := range slices.Concat(p.Restarts...) {
		if r.Object.Key() == step.Object.Key() {
			return Step{Step: step, Change: r.Change}
		}
	}
	return Step{Step: step}
}
