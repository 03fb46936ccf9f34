// Package canary holds the rules for moving a mesh from one revision of its control plane to another.
// It takes values and returns values.
package canary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/history"
	"github.com/meshctl/meshctl/model"
)

// The stages of a canary upgrade.
const (
	Install = "install"
	Move    = "move"
	Retire  = "retire"

	undoMove, undoInstall = "undo-" + Move, "undo-" + Install
)

// Job is a canary upgrade, as its run record holds it.
type Job struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Version string `json:"version"`
	// Labels holds the opt-in labels that each namespace had before it was moved by itself.
	Labels map[string]map[string]string `json:"labels,omitempty"`
	// Tags are those that the job hands over, which would otherwise be lost with a release that is removed in a pause.
	Tags []string `json:"tags,omitempty"`
	// Pinned holds the UIDs of the gateways that it has given a revision label.
	Pinned []string `json:"pinned,omitempty"`
	// Owed are the releases for which a request has had values. Those may be secret, so they are not kept.
	Owed []string `json:"owed,omitempty"`
	// Inherited is the revision that the old release had when the new one was installed.
	Inherited int `json:"inherited,omitempty"`
	// Returns is set for a rollback. It holds the revision that each release has in the state with the ID State.
	Returns map[string]int `json:"returns,omitempty"`
	State   string         `json:"state,omitempty"`
	// Stage is the furthest that was begun, and Back is set by an abort.
	Stage string `json:"stage"`
	Back  bool   `json:"back,omitempty"`
}

// Snapshot is what a canary sees of a cluster.
type Snapshot struct {
	Inv  *cleanup.Inventory
	Mesh *cleanup.Mesh
	// Only are the namespaces to move, after which the job pauses.
	Only []string
	// ID is the job's, and Record its run record if it has one.
	ID     string
	Record model.Ref
	// Values holds those that each release is deployed with, by its path. Unapplied are the releases for which the
	// request has others.
	Values    map[string]history.Settings
	Unapplied []string
	// Tags are those that the request gives the new revision.
	Tags []string
	// Outdated says of each release whether the request has another chart for it. It is nil without charts.
	Outdated map[string]bool
	// History holds the revisions of the control planes' releases and, for a job that returns, of all.
	History map[string][]Revision
	// Foreseen is what only a rendering shows: hand edits of the old control plane, and what would stop a later stage.
	Foreseen model.Findings
	// Predecessor is a release record: the one to keep of the old control plane or, in a rollback, the one
	// that was kept.
	Predecessor *unstructured.Unstructured
}

// Revision is one that a release has stored.
type Revision struct {
	history.Revision
	Values history.Settings
}

func (s Snapshot) rules() *model.Revisions { return s.Mesh.Profile.Revisions }

// parts returns those with some roles that have a release, in the profile's order.
func (s Snapshot) parts(roles ...model.ComponentRole) (parts []*cleanup.Part) {
	for i := range s.Mesh.Profile.Components {
		for _, part := range s.Mesh.Parts {
			if part.Component == &s.Mesh.Profile.Components[i] && part.Release != nil &&
				slices.Contains(roles, part.Role()) {
				parts = append(parts, part)
			}
		}
	}
	return parts
}

// RevisionFor names a revision after a version.
func RevisionFor(version string) string {
	return strings.ToLower(strings.NewReplacer(".", "-", "+", "-", "_", "-").Replace(strings.TrimPrefix(version, "v")))
}

// Ends returns the revision that workloads leave, and the one that they go to.
func (j Job) Ends() (source, target string) {
	if j.Back {
		return j.To, j.From
	}
	return j.From, j.To
}

func (j Job) planes(s Snapshot) (source, target *cleanup.Part) {
	from, to := j.Ends()
	return Plane(s.Mesh, from), Plane(s.Mesh, to)
}

// Returning reports whether the releases go to stored revisions, and so need no charts.
func (j Job) Returning() bool { return j.Back || j.Returns != nil }

// Plane returns a revision's control plane, or nil.
func Plane(m *cleanup.Mesh, revision string) *cleanup.Part {
	for _, p := range m.ControlPlanes() {
		if p.Revision == revision {
			return p
		}
	}
	return nil
}

// Command returns the words that run the job.
func (j Job) Command(mesh string) []string {
	if j.Returns != nil {
		return []string{"rollback", mesh}
	}
	return []string{"upgrade", mesh, "--canary"}
}

// Title says what the job does.
func (j Job) Title(s Snapshot) string {
	name, from := s.Mesh.Profile.Name, "revision "+j.From
	if old := Plane(s.Mesh, j.From); old != nil {
		from = old.InForce(s.Inv)
	}
	switch {
	case j.Back:
		return fmt.Sprintf("Take back the canary of %s, from revision %s to %s", name, j.To, j.From)
	case j.Returns != nil:
		return fmt.Sprintf("Roll %s back from %s to %s, by way of revision %s", name, from, j.Version, j.To)
	}
	return fmt.Sprintf("Upgrade %s from %s to %s, by way of revision %s", name, from, j.Version, j.To)
}

// BackTo returns the job that rolls a mesh back from one revision to a past state, which had another.
func BackTo(state history.State, from, to string) Job {
	j := Job{From: from, To: to, Version: state.Version, State: state.ID, Returns: map[string]int{}}
	for path, revision := range state.Releases {
		j.Returns[path] = revision.Number
	}
	return j
}

// Request is what the operator has asked for. Version is that of the charts, which an abort has none of.
type Request struct {
	Version, Revision string
	Abort             bool
}

// Settle sets a request against the job, which is empty if none is under way, and returns the goal from here on.
// That has no From if there is nothing to do.
func (j Job) Settle(m *cleanup.Mesh, r Request) (Job, error) {
	planes := m.ControlPlanes()
	slices.SortStableFunc(planes, func(a, b *cleanup.Part) int {
		return checks.CompareVersions(a.Deployed(), b.Deployed())
	})
	blocker := func(message, advice string, flags ...string) error {
		return jobs.Obstacle{Finding: jobs.Blocker(model.JobInProgress, model.Ref{}, message, advice,
			slices.Concat([]string{"meshctl"}, j.Command(m.Profile.Name), flags)...)}
	}
	if j.Back && Plane(m, j.From) == nil && Plane(m, j.To) != nil {
		// An abort whose revision has gone meanwhile can only turn round.
		j.Back = false
	}
	switch recorded := j.To != ""; {
	case j.Back && !r.Abort:
		return j, blocker("A canary is being taken back.", "Finish that first:", "--abort")
	case r.Abort && j.Stage == Retire:
		return j, blocker("There is no way back: the removal of revision "+j.From+" has begun.", "Finish the job:")
	case recorded && r.Version != "" && (r.Version != j.Version || cmp.Or(r.Revision, j.To) != j.To):
		return j, blocker(fmt.Sprintf("A canary to %s, as revision %s, is under way.", j.Version, j.To),
			"Finish it, or add --abort to take it back:", "--version", j.Version)
	case recorded || r.Abort && len(planes) == 1:
		j.Back = r.Abort
		return j, nil
	case r.Abort:
		// Somebody has begun it by hand.
		if j.To, j.Back = cmp.Or(r.Revision, planes[len(planes)-1].Revision), true; Plane(m, j.To) == nil {
			return j, fmt.Errorf("--revision: there is no revision %s", j.To)
		}
		j.Version = Plane(m, j.To).Deployed()
	default:
		j.Version, j.To = r.Version, cmp.Or(r.Revision, RevisionFor(r.Version))
	}
	switch others := slices.DeleteFunc(planes, func(p *cleanup.Part) bool { return p.Revision == j.To }); {
	case len(others) > 1:
		return j, fmt.Errorf("%s has several control planes to leave; name the new one with --revision, or first "+
			"uninstall all but one", m.Profile.Name)
	case len(others) == 1:
		j.From = others[0].Revision
	case m.Version() != j.Version:
		return j, fmt.Errorf("revision %s is the installed one; name another with --revision", j.To)
	}
	for _, plane := range m.ControlPlanes() {
		if j.From != "" && plane.Release == nil {
			return j, fmt.Errorf("control plane %s has no Helm release; take it over first: meshctl upgrade %s "+
				"--version %s --adopt", plane.Name, m.Profile.Name, plane.Version)
		}
	}
	return j, nil
}

// Affected names what the revision that is left has made at run time, which goes with it.
func (j Job) Affected(s Snapshot) (keys []model.Key) {
	source, _ := j.Ends()
	for _, o := range cleanup.MeshScope(s.Mesh, "", source).Leftovers {
		keys = append(keys, o.Key())
	}
	if plane := Plane(s.Mesh, source); plane != nil {
		keys = append(keys, PredecessorOf(plane).Key())
	}
	return keys
}

// Releases names those that the job may change.
func (j Job) Releases(s Snapshot) (paths []string) {
	paths = s.Mesh.Releases()
	for _, plane := range s.Mesh.ControlPlanes() {
		paths = append(paths, plane.Namespace+"/"+s.rules().Qualify(plane.Component.Release, j.To))
	}
	for path := range j.Returns {
		paths = append(paths, path)
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}
