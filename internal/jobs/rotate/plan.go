package rotate

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

const (
	// OpeningPhase stores a job, and changes nothing else.
	OpeningPhase = "open"
	// FinishPhase removes its Secret.
	FinishPhase = "finish"
)

// Plan implements jobs.Goal.
func (j Job) Plan(_ jobs.Position, s Snapshot) []jobs.Phase {
	j, stale := j.at(s)
	switch {
	case j.Stage == "":
		return []jobs.Phase{j.finish(s)}
	case j.Written:
		return []jobs.Phase{j.restart(s, stale)}
	case j.AwaitsIssuer():
		p := j.writing(s, Requesting)
		p.Last = []jobs.Step{{
			Step: plan.Step{
				Action: plan.SaveRequest, Names: []string{s.CSRFile}, Reason: "write a signing request to " + s.CSRFile,
			},
			Data: map[string][]byte{s.CSRFile: []byte(j.Request)},
		}}
		return []jobs.Phase{p}
	case j.awaitsAnchor():
		return []jobs.Phase{j.renewAnchor(s)}
	case s.Opening && !j.stored(s):
		return []jobs.Phase{j.writing(s, OpeningPhase)}
	}
	return slices.Concat(j.turnOnSwitches(s), j.askControllers(s), []jobs.Phase{j.write(s)})
}

func (j Job) phase(s Snapshot, name string) jobs.Phase {
	j.Signed = j.Signed || j.Stage != TrustBoth
	return jobs.Phase{Name: name, Mesh: s.Mesh, Goal: jobs.Encode(j.WithoutKeys())}
}

// stored reports whether the job's Secret leads to this very job.
func (j Job) stored(s Snapshot) bool {
	held := s.Stored
	if held.Written && held.Advanced().Stage == j.Stage {
		held = held.Advanced()
	}
	return held.Back == j.Back && held.Stage == j.Stage && held.Written == j.Written && held.Old == j.Old.Stored() &&
		held.New == j.New.Stored() && held.Lapsed == j.Lapsed
}

// keep returns the step that stores the job.
func (j Job) keep(s Snapshot, reason string) jobs.Step {
	step := jobs.Step{
		Step: plan.Step{Action: plan.KeepState, Object: s.Secret(), Reason: reason}, Dated: j.Written,
		Data: map[string][]byte{jobKey: jobs.Encode(j.WithoutOthersKeys())},
	}
	if j.Written {
		step.Index = 1
	}
	return step
}

// writing begins a phase that changes the control plane or what stands behind it.
func (j Job) writing(s Snapshot, name string) jobs.Phase {
	p := j.phase(s, name)
	if !s.Stored.Begun() && !j.recovered {
		p.First = j.keepSpare(s)
	}
	if !j.stored(s) {
		p.First = append(p.First, j.keep(s, "keep what later stages need in Secret "+s.Secret().Path()))
	}
	if j.Short && !s.Stored.Begun() {
		p.Notes = []string{"The trust anchor or its issuer has expired, so this is the short procedure: it replaces " +
			"both at once, and restarts everything. Meshed calls fail until both of their ends have restarted, " +
			"and there is no way back."}
	}
	return p
}

// reload adds the restart of some of the control plane, with a change to each workload in the same write.
func (j Job) reload(s Snapshot, p *jobs.Phase, change func(*cleanup.Part) jobs.Change) {
	var group []jobs.Restart
	for _, w := range cleanup.Workloads(s.Inv, func(pod *model.Object) bool { return j.Reloads(s.Inv, s.Mesh, pod) }) {
		if why, advice := WhyUnrollable(s.Inv, s.Mesh, w); why != "" && (w.Object == nil || w.Object.Workload == nil ||
			w.Object.Workload.Frozen != "") {
			f := jobs.Stale{Holdouts: []jobs.Holdout{{Ref: w.Ref, Why: why, Advice: advice}}}.Warnings()[0]
			f.Severity, p.Optional = model.Blocker, false
			p.Findings = append(p.Findings, f)
			continue
		}
		group = append(group, jobs.Restart{Change: change(s.Mesh.PartOf(s.Inv, w.Object)), Restarting: plan.Restarting{
			Workload: w, Why: "it reads its identity when it starts",
			Goal: plan.ProxyGoal{Present: w.HasSidecar(s.Mesh)},
		}})
	}
	p.Restarts, p.Serving = append(p.Restarts, group), serving(s.Mesh)
}

func serving(m *cleanup.Mesh) (refs []model.Ref) {
	for _, plane := range m.ControlPlanes() {
		for _, o := range plane.Objects {
			refs = append(refs, o.Ref)
		}
	}
	return refs
}

// turnOnSwitches plans the settings without which a second anchor would be ignored.
func (j Job) turnOnSwitches(s Snapshot) []jobs.Phase {
	profile := s.Mesh.Profile
	if len(profile.Rotation.Switches) == 0 || len(j.Stages()) == 1 || j.Stage == DropOld ||
		j.Stage == SwitchIssuer && !s.SwitchesOff {
		return nil
	}
	var names []string
	for _, setting := range profile.Rotation.Switches {
		names = append(names, setting.Value)
	}
	set := func(values map[string]any) (err error) {
		for _, name := range names {
			path := strings.Split(name, ".")
			if held, _, _ := unstructured.NestedFieldNoCopy(values, path...); fmt.Sprint(held) != "true" {
				err = errors.Join(err, unstructured.SetNestedField(values, "true", path...))
			}
		}
		return err
	}
	p := j.writing(s, "switches")
	p.Optional, p.Notes = true, []string{"First this turns on " + strings.Join(names, " and ") +
		". They stay on, so add them to an installation file if you keep one."}
	turnOn := func(plane *cleanup.Part) jobs.Change { return TurnOn(profile, plane.Revision) }
	for _, plane := range s.Mesh.ControlPlanes() {
		p.First = append(p.First, jobs.Amend("proxies must accept more than one root", jobs.Amendment{
			Part: plane, Change: turnOn(plane), Live: configMapsOf(plane), Values: set,
		}))
		for _, o := range switchHolders(profile, plane) {
			if o.Workload != nil && len(s.Inv.PodsOf(o.Key())) == 0 {
				p.First = append(p.First, jobs.Edit("its next pods must accept more than one root", turnOn(plane),
					o)...)
			}
		}
	}
	j.reload(s, &p, turnOn)
	return []jobs.Phase{p}
}

// write gives the control plane the present stage's identity, and then notes since when it serves that.
func (j Job) write(s Snapshot) jobs.Phase {
	profile, p := s.Mesh.Profile, j.writing(s, "write")
	edit := j.Edit(profile, s.Live)
	var holders []*model.Object
	for _, place := range Places(profile, s.Home) {
		if o := s.Inv.Get(place.Key()); o != nil && (profile.Identity != nil || place == s.Live.IssuerRef) {
			holders = append(holders, o)
		}
	}
	switch inForce := j.InForce(s.Live); {
	case j.Back && sameLeaf(s.Live.OwnCA, j.Old.Issuer) && j.SelfSigned && j.Advanced().Stage == "" &&
		identity.Same(inForce.Anchor, j.Old.Anchor):
		p.First = append(p.First, jobs.Delete("the control plane goes back to its own CA", holders...)...)
	case s.Live.SelfSigned:
		p.First = append(p.First, jobs.Create("it is created, and outranks the control plane's own CA",
			func(o *unstructured.Unstructured) error {
				// An uninstall would otherwise take it for the user's.
				o.SetLabels(map[string]string{"meshctl.io/made-by": "rotate"})
				return edit(o)
			}, s.Live.IssuerRef))
	default:
		p.First = append(p.First, jobs.Edit("it holds the mesh's identity", edit, holders...)...)
	}
	mount := j.mountAnchors(s)
	for _, plane := range s.Mesh.ControlPlanes() {
		if profile.Identity != nil {
			p.First = append(p.First, jobs.Amend("", jobs.Amendment{Part: plane, Identity: new(j.InForce(s.Live))}))
		} else if s.usesExtraAnchors() {
			p.First = append(p.First, jobs.Amend("", jobs.Amendment{Part: plane, Change: mount}))
		}
	}
	j.reload(s, &p, func(*cleanup.Part) jobs.Change {
		return func(o *unstructured.Unstructured) error { return errors.Join(edit(o), mount(o)) }
	})
	if copies := Copies(s.Inv, profile.Rotation, cleanup.Workloads(s.Inv, j.restarted(s.Mesh))); len(copies) > 0 {
		p.Last = []jobs.Step{awaitBundles("new pods read the anchors from these", copies, func(bundle string) bool {
			// Revocation lists are published under the same label.
			held := identity.Parse(bundle)
			if s.Live.Own != "" {
				return len(held) == 0 || len(identity.Without(identity.Parse(s.Live.Own), held)) == 0
			}
			return len(held) == 0 || j.Accepts(bundle)
		})}
	}
	j.Written = true
	p.Last = append(p.Last, j.keep(s, "save the job's progress"))
	return p
}

func awaitBundles(reason string, holders []*model.Object, accepts func(bundle string) bool) jobs.Step {
	return jobs.Step{
		Step: plan.Step{Action: plan.WaitPublished, Targets: model.Targets(holders), Reason: reason},
		Holds: func(o *unstructured.Unstructured) bool {
			if whole, found, _ := unstructured.NestedString(o.Object, "spec", "trustBundle"); found {
				return accepts(whole)
			}
			return accepts(string(bytes.Join(slices.Collect(maps.Values(apiobject.Data(o))), []byte("\n"))))
		},
	}
}

// restart rolls what holds the gate, the mesh's own control plane first.
func (j Job) restart(s Snapshot, stale jobs.Stale) jobs.Phase {
	var own, others []jobs.Restart
	for _, w := range stale.Rollable {
		group := &others
		if part := s.Mesh.PartOf(s.Inv, w.Object); part != nil && part.Role() == model.RoleControlPlane {
			group = &own
		}
		*group = append(*group, jobs.Restart{Restarting: plan.Restarting{
			Workload: w, Why: "its proxies are from before this stage", Goal: plan.ProxyGoal{Present: true},
		}})
	}
	p := j.phase(s, "restart")
	p.Restarts, p.Injected, p.Findings = [][]jobs.Restart{others}, true, stale.Warnings()
	if len(own) > 0 {
		// The injector must answer again before the rest can get their proxies, which takes a plan of its own.
		p.Name, p.Restarts, p.Serving = "restart the control plane", [][]jobs.Restart{own}, serving(s.Mesh)
	}
	return p
}

// finish lets go of the way back.
func (j Job) finish(s Snapshot) jobs.Phase {
	p := j.phase(s, FinishPhase)
	p.Final, p.First = true, j.editAnchors(s)
	for _, secret := range []model.Ref{j.Spare, s.Secret()} {
		if secret.Name != "" {
			p.Last = append(p.Last, jobs.Step{
				Step: plan.Step{Action: plan.KeepState, Object: secret, Reason: "delete Secret " + secret.Path()},
			})
		}
	}
	return p
}

// Affected names what the job may delete or overwrite, in whichever stage.
func (s Snapshot) Affected() []model.Key {
	keys := []model.Key{s.Live.IssuerRef.Key()}
	for _, request := range s.Chain.Requests(s.Inv) {
		if s.Abort {
			keys = append(keys, request.Key())
		}
	}
	return keys
}
