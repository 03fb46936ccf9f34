// Package stepwise holds the rules for crossing several versions of a mesh, by the steps that its vendor allows.
// It takes values and returns values.
package stepwise

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Path returns the versions from one to another, that one included. Each is the newest of its line, and as far from
// the one before as maxStep allows.
func Path(profile *model.Profile, from, to string, offered []string, maxStep int) (steps []string, err error) {
	allowed := func(from, to string) bool {
		return !checks.VersionStep(profile, model.Ref{}, from, to, maxStep).Has(model.Blocker)
	}
	if refusal := checks.VersionStep(profile, model.Ref{}, from, to, 0); refusal.Has(model.Blocker) {
		return nil, jobs.Obstacle{Finding: refusal[0].Offering()}
	}
	lines := checks.NewestOfLines(profile, offered)
	for at := from; !allowed(at, to); steps = append(steps, at) {
		between := slices.DeleteFunc(slices.Clone(lines), func(version string) bool {
			line := checks.Line(profile, version)
			return checks.CompareVersions(line, checks.Line(profile, at)) <= 0 || !allowed(at, version) ||
				checks.CompareVersions(line, checks.Line(profile, to)) >= 0
		})
		if len(between) == 0 {
			return nil, jobs.Obstacle{Finding: jobs.Blocker(model.VersionSkip, model.Ref{},
				fmt.Sprintf("%s cannot go from %s to %s in one step, and the charts have no version that can follow "+
					"%[2]s. They have %[4]s.", profile.Title, at, to, prose.Some(lines, 10)),
				"Give --charts a source with the versions between.")}
		}
		at = between[len(between)-1]
	}
	return append(steps, to), nil
}

// MaxStep is how many minor versions one step may cross. A canary upgrades the node agents in place.
func MaxStep(m *cleanup.Mesh, byCanary bool) int {
	roles, versions := m.Roles(), m.Profile.Versions
	if byCanary && !slices.Contains(roles, model.RoleCNI) && !slices.Contains(roles, model.RoleNodeProxy) {
		return versions.MaxRevisionStep
	}
	return versions.MaxStep
}

// Named returns the step that a word names, by its version or by its line, or else the word.
func Named(profile *model.Profile, steps []string, word string) string {
	if at := slices.IndexFunc(steps, func(step string) bool { return checks.Line(profile, step) == word }); at >= 0 {
		return steps[at]
	}
	return word
}

// Job is an upgrade in place by steps, as its run record holds it.
type Job struct {
	From  string   `json:"from"`
	Steps []string `json:"steps"`
	// Before holds, for each step that was begun, the revision that each release had.
	Before map[string]map[string]int `json:"before,omitempty"`
	Back   bool                      `json:"back,omitempty"`
	// ValuesAt is the step with which the values that were given reach the releases. The record never holds them.
	ValuesAt string `json:"valuesAt,omitempty"`
}

// Snapshot is what the job sees of a cluster.
type Snapshot struct {
	Inv  *cleanup.Inventory
	Mesh *cleanup.Mesh
	// ID is the job's, and Record its run record if it has one.
	ID     string
	Record model.Ref
	// Foreseen is what only a rendering of the later steps shows.
	Foreseen model.Findings
}

const undo = "undo-"

// CatchUp is the phase that renews old proxies ahead of a step.
const CatchUp = "catch-up"

// Step returns the version that a stage leads to or, in an abort, takes back.
func Step(stage string) string { return strings.TrimPrefix(stage, undo) }

// To is the version at the end of the way forward.
func (j Job) To() string { return j.Steps[len(j.Steps)-1] }

// before is the version that a step starts from.
func (j Job) before(step string) string {
	return append([]string{j.From}, j.Steps...)[slices.Index(j.Steps, step)]
}

// Position implements jobs.Goal.
func (j Job) Position(s Snapshot) (p jobs.Position) {
	steps := slices.Clone(j.Steps)
	if j.Back {
		steps = slices.DeleteFunc(steps, func(step string) bool { return j.Before[step] == nil })
		slices.Reverse(steps)
	}
	planes := s.Mesh.ControlPlanes()
	if len(planes) != 1 || planes[0].Release == nil {
		p.Diverged = jobs.GivingUp(jobs.Blocker(model.MissingPrerequisite, s.Record,
			"An upgrade by steps needs exactly one control plane, with a Helm release.", ""),
			"Make that so with helm, or with meshctl upgrade --adopt.", s.Record)
	}
	for _, step := range steps {
		stage := jobs.Stage{Name: step, Summary: "upgrade from " + j.before(step)}
		if j.Back {
			stage = jobs.Stage{Name: undo + step, Summary: "go back to " + j.before(step)}
		}
		stage.Impact = j.impact(s, step)
		if p.Stages = append(p.Stages, stage); p.Stage != "" || p.Diverged != nil {
			continue
		}
		if p.Why = j.unwritten(s, step); p.Why == "" && j.isAt(s, step) {
			if stale := s.stale(); len(stale.Rollable) > 0 {
				p.Why = stale.String()
			}
		}
		if p.Why != "" {
			p.Stage = stage.Name
		}
	}
	return p
}

// WithValues notes which step takes the values of a request. It refuses one that would let values go unapplied.
func (j Job) WithValues(s Snapshot, given bool) (Job, error) {
	if len(s.Mesh.ControlPlanes()) == 0 {
		return j, nil
	}
	next := slices.IndexFunc(j.Steps, func(step string) bool { return j.unwritten(s, step) != "" })
	switch {
	case !given && next >= 0 && j.Steps[next] == j.ValuesAt:
		return j, errors.New("this job was given values that have not reached every release; give them again")
	case given && j.ValuesAt == "" && next < 0:
		return j, errors.New("no step is left that could take the values; give them to an upgrade without --stepwise")
	case given && j.ValuesAt == "":
		j.ValuesAt = j.Steps[next]
	}
	return j, nil
}

// impact is that of a step. A new version replaces the pods of every component, and then every sidecar.
func (j Job) impact(s Snapshot, step string) (impact model.Impact) {
	m := s.Mesh
	if len(m.ControlPlanes()) == 0 {
		return impact
	} else if j.unwritten(s, step) == "" {
		return cleanup.Rolling(s.Inv, m, s.stale().Rollable)
	}
	for _, part := range m.Parts {
		if part.Release != nil {
			impact = impact.Or(cleanup.Restarting(s.Inv, m, s.Inv.OwnedBy(part.Release)...))
		}
	}
	return impact.Or(cleanup.Rolling(s.Inv, m, slices.DeleteFunc(cleanup.MeshedWorkloads(s.Inv, m),
		func(w *cleanup.Workload) bool {
			why, _ := s.whyUnrollable(w)
			return !w.HasSidecar(m) || m.Profile.Injection.OwnVersions || why != "" && !cleanup.IsGenerated(w.Object)
		})))
}

// isAt reports whether the control plane is where a stage leads, and no further.
func (j Job) isAt(s Snapshot, step string) bool {
	if j.Back {
		step = j.before(step)
	}
	return s.Mesh.ControlPlanes()[0].Deployed() == step
}

// unwritten says which release has yet to take a step, or to be taken back from it, or returns "".
func (j Job) unwritten(s Snapshot, step string) string {
	profile := s.Mesh.Profile
	for _, part := range s.Mesh.Parts {
		r := part.Release
		if r == nil || checks.Lacks(profile, part.Component, step) || j.Back && j.Before[step][r.Path()] == 0 {
			continue
		}
		// A chart without an application has numbers of its own, and goes before the control plane's.
		numbered := r.DeployedVersion != "" || part.Role() == model.RoleControlPlane
		switch at := part.Deployed(); {
		case numbered && j.Back && checks.AtLeast(profile, at, step),
			numbered && !j.Back && !checks.AtLeast(profile, at, step):
			return fmt.Sprintf("release %s is at %s", r.Path(), at)
		case !j.isAt(s, step):
		case r.Status != "deployed":
			return fmt.Sprintf("release %s is %s", r.Path(), r.Status)
		case len(checks.UnreadyWorkloads(s.Inv, s.Inv.OwnedBy(r))) > 0:
			return "release " + r.Path() + " is not ready"
		}
	}
	return ""
}

// stale sorts out the applications whose proxy is not of the control plane's version.
func (s Snapshot) stale() jobs.Stale {
	m, version := s.Mesh, s.Mesh.ControlPlanes()[0].InForce(s.Inv)
	return jobs.FindStale(s.Inv, func(pod *model.Object) bool {
		_, sidecar := m.Proxy(pod)
		return sidecar && !m.Profile.Injection.OwnVersions && !m.RunsVersion(pod, version) &&
			m.PartOf(s.Inv, pod) == nil
	}, s.whyUnrollable)
}

func (s Snapshot) whyUnrollable(w *cleanup.Workload) (string, model.Advice) {
	if pin := s.Mesh.Pin(s.Inv, w.Pods[0]); pin != "" {
		return s.Mesh.Profile.Injection.PinAnnotation + " holds its proxy at " + pin,
			model.Advice{Text: "Remove the pin."}
	}
	why, advice := w.WhyUnrollable(s.Mesh, false)
	if why == "" && !s.Mesh.WantsSidecar(s.Inv, w.Object.Workload.Template) {
		return "it no longer opts in, so a restart would take it out of the mesh",
			model.Advice{Text: "Opt it in again, or restart it yourself."}
	}
	return why, advice
}

// Guards implements jobs.Goal.
func (j Job) Guards(p jobs.Position, s Snapshot) model.Findings {
	if j.Back {
		return j.undone(s)
	} else if p.Reached() {
		return nil
	}
	return slices.Concat(j.leftBehind(s), s.Foreseen)
}

// leftBehind blocks on the proxies that no restart renews, and that would end up further behind than is supported.
func (j Job) leftBehind(s Snapshot) (findings model.Findings) {
	m := s.Mesh
	for _, w := range cleanup.MeshedWorkloads(s.Inv, m) {
		if !w.HasSidecar(m) || m.Profile.Injection.OwnVersions || cleanup.IsGenerated(w.Object) {
			continue
		}
		why, advice := s.whyUnrollable(w)
		version := m.ProxyVersion(w.Pods[0])
		if why != "" &&
			checks.VersionStep(m.Profile, w.Ref, version, j.To(), m.Profile.Versions.MaxStep).Has(model.Blocker) {
			findings = append(findings, jobs.Blocker(model.VersionSkip, w.Ref,
				fmt.Sprintf("%s would keep its proxy at %s, too far behind %s, since meshctl cannot restart it: %s.",
					w.Ref, version, j.To(), why), advice.Text, advice.Command...).
				Offering(model.Allow(model.VersionSkip, "leave it behind")))
		}
	}
	return findings
}

// undone blocks on the revisions that others have added since the job began, which its abort would take back too.
func (j Job) undone(s Snapshot) (findings model.Findings) {
	for _, part := range s.Mesh.Parts {
		if part.Release == nil || j.Before[j.Steps[0]][part.Release.Path()] == 0 {
			continue
		}
		for _, record := range part.Release.Records {
			if model.RevisionOf(record) > j.Before[j.Steps[0]][part.Release.Path()] && model.JobOf(record) != s.ID &&
				model.Pattern("deployed|superseded").Matches(record.Labels["status"]) {
				findings = append(findings, jobs.Blocker(model.SettingLost, record.Ref,
					fmt.Sprintf("Somebody else made revision %d of release %s, and the abort would lose its values.",
						model.RevisionOf(record), part.Release.Path()), "Note them, and give them again afterwards.").
					Offering(model.Allow(model.SettingLost, "go on without them")))
			}
		}
	}
	return findings
}

// Plan implements jobs.Goal. Proxies catch up before a step, and again after it.
func (j Job) Plan(p jobs.Position, s Snapshot) []jobs.Phase {
	step := Step(p.Stage)
	if j.Before[step] == nil {
		begun := map[string]map[string]int{step: {}}
		for _, part := range s.Mesh.Parts {
			if part.Release != nil {
				begun[step][part.Release.Path()] = part.Release.DeployedRevision
			}
		}
		for other, revisions := range j.Before {
			begun[other] = revisions
		}
		j.Before = begun
	}
	restart := jobs.Phase{Name: "restart", Mesh: s.Mesh, Goal: jobs.Encode(j), Injected: true}
	restart.Restarts = make([][]jobs.Restart, 1)
	for _, w := range s.stale().Rollable {
		restart.Restarts[0] = append(restart.Restarts[0], jobs.Restarting(w,
			"its proxy is at "+cmp.Or(s.Mesh.ProxyVersion(w.Pods[0]), "another version"),
			s.Mesh.ControlPlanes()[0].InForce(s.Inv)))
	}
	if j.unwritten(s, step) == "" {
		return []jobs.Phase{restart}
	}
	deploy := jobs.Phase{Name: p.Stage, Mesh: s.Mesh, Goal: jobs.Encode(j), Deployment: &jobs.Deployment{}}
	if j.Back || j.isAt(s, step) {
		return []jobs.Phase{deploy}
	}
	restart.Name = CatchUp
	return []jobs.Phase{restart, deploy}
}
