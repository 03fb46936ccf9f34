package ops

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/jobs/rotate"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// advance passes the gate if it is open, and plans what is due then.
func (v *rotating) advance(ctx context.Context) (*run.Stage, error) {
	inv := v.now.Inv
	if v.job.Written {
		stale := v.job.Stale(inv, v.mesh, v.since, v.live.Anchor)
		if rollable, holdouts := v.sortOut(inv, v.mesh, stale); len(rollable)+len(heldBy(inv, stale, holdouts)) > 0 &&
			!v.isPastUntil() {
			return v.restart(ctx, rollable, holdouts), nil
		}
		if !v.isPastUntil() {
			v.job = v.job.Advanced()
		}
	}
	v.outlineStages()
	switch {
	case v.job.Stage == "":
		return v.finish(ctx), nil
	case v.isPastUntil():
		return v.pause(v.now), nil
	}
	if stage, err := v.turnOnSwitches(ctx); stage != nil || err != nil {
		return stage, err
	}
	return v.write(ctx)
}

func (v *rotating) isPastUntil() bool { return v.Until != "" && !v.job.Short && v.job.Passed(v.Until) }

func (v *rotating) sortOut(
	inv *cleanup.Inventory, m *cleanup.Mesh, stale func(*model.Object) bool,
) ([]*cleanup.Workload, []holdout) {
	rollable, holdouts := sortOut(inv, stale, func(w *cleanup.Workload) (string, model.Advice) {
		return rotate.WhyUnrollable(inv, m, w)
	})
	for _, o := range v.job.Dormant(inv, m) {
		why, advice := rotate.SpelledOut()
		holdouts = append(holdouts, holdout{o.Ref, why, advice})
	}
	return rollable, holdouts
}

// hasProxy is the test for the pods that each stage replaces.
func (v *rotating) hasProxy(pod *model.Object) bool {
	_, meshed := v.mesh.Proxy(pod)
	return meshed && v.job.RestartsProxies()
}

func (v *rotating) outlineStages() {
	summaries := map[string]string{
		rotate.TrustBoth: "trust the old anchor and the new", rotate.SwitchIssuer: "sign with the new issuer",
		rotate.DropOld: "stop trusting the old anchor",
	}
	if v.job.Back {
		summaries[rotate.SwitchIssuer] = "sign with the old issuer again"
		summaries[rotate.DropOld] = "stop trusting the new anchor"
	} else if v.job.Short {
		summaries[rotate.SwitchIssuer] = "replace the expired anchor and its issuer at once"
	}
	v.progress, v.irreversible = nil, v.job.Short || v.job.Lapsed
	for _, stage := range v.job.Stages() {
		at := v.job
		at.Stage = stage
		restarts := cleanup.Workloads(v.now.Inv, func(pod *model.Object) bool {
			return v.hasProxy(pod) || at.Reloads(v.now.Inv, v.mesh, pod)
		})
		v.progress = append(v.progress, run.Progress{
			Name: v.job.Name(stage), State: stateOf(v.job.Passed(stage)),
			Summary: summaries[stage], Restarts: len(restarts),
		})
	}
	v.outline.Affected = []model.Key{v.live.IssuerRef.Key()}
}

// keep returns the step that stores the job, or with nil removes it.
func (v *rotating) keep(p *phase, job *rotate.Job, reason string) plan.Step {
	var data map[string][]byte
	if job != nil {
		// A struct of strings and switches always encodes.
		encoded, _ := json.Marshal(job)
		data = map[string][]byte{rotationKey: encoded}
	}
	p.work.States = append(p.work.States, data)
	return plan.Step{Action: plan.KeepState, Object: v.secret(), Index: len(p.work.States) - 1, Reason: reason}
}

// writing begins a phase that changes the control plane, with the findings that the rest of the run should be judged
// by.
func (v *rotating) writing() *phase {
	p := newPhase(v.now, v.mesh, v.job.Name(v.job.Stage), v.Pacing)
	if !v.stored {
		p.First = []plan.Step{v.keep(p, &v.job, "keep what later stages need in Secret "+v.secret().Path())}
	}
	return p
}

// reload adds the restart of some of the control plane, with an edit of each workload in the same write.
func (v *rotating) reload(
	ctx context.Context, p *phase, chosen func(*model.Object) bool, alter func(*cleanup.Part) alteration,
) error {
	var group []plan.Restarting
	for _, w := range cleanup.Workloads(v.now.Inv, chosen) {
		if why, advice := rotate.WhyUnrollable(v.now.Inv, v.mesh, w); why != "" && (w.Object == nil ||
			w.Object.Workload == nil || w.Object.Workload.Frozen != "") {
			f := warnOf([]holdout{{w.Ref, why, advice}})[0]
			f.Severity = model.Blocker
			return rotate.Obstacle{Finding: f}
		}
		part := v.mesh.PartOf(v.now.Inv, w.Object)
		edited, err := p.changes(ctx, w.Object, alter(part))
		if err != nil {
			return err
		}
		group = append(group, plan.Restarting{
			Workload: w, Why: "it reads its identity when it starts", Edited: edited,
			Goal: plan.ProxyGoal{Present: w.HasSidecar(v.mesh)},
		})
	}
	p.Restarts = append(p.Restarts, group)
	for _, plane := range v.mesh.ControlPlanes() {
		for _, o := range plane.Objects {
			p.Serving = append(p.Serving, o.Ref)
		}
	}
	return nil
}

// turnOnSwitches plans the settings without which a second anchor would be ignored. It returns nil if all are on.
func (v *rotating) turnOnSwitches(ctx context.Context) (*run.Stage, error) {
	profile := v.mesh.Profile
	if v.job.Stage != rotate.TrustBoth || len(profile.Rotation.Switches) == 0 {
		return nil, nil
	}
	p, values := v.writing(), helm.Values{}
	var names []string
	for _, s := range profile.Rotation.Switches {
		if err := helm.SetText(values, s.Value, "true"); err != nil {
			return nil, err
		}
		names = append(names, s.Value)
	}
	begun := len(p.First)
	turnOn := func(plane *cleanup.Part) alteration { return rotate.TurnOn(profile, plane.Revision) }
	for _, plane := range v.mesh.ControlPlanes() {
		configMaps := slices.DeleteFunc(slices.Clone(plane.Objects), func(o *model.Object) bool {
			return o.Type() != model.TypeConfigMap
		})
		alter := v.asRendered(ctx, plane, values, turnOn(plane))
		err := cmp.Or(p.edit(ctx, "proxies must accept more than one root", alter, configMaps...),
			p.amend(plane, func(release *helm.Deployment) error {
				if err := release.Amend(alter); err != nil || !release.Amended() {
					return err
				}
				release.Values = helm.Merge(release.Values, release.Chart.Nest(values))
				return nil
			}))
		if err != nil {
			return nil, err
		}
	}
	if err := v.reload(ctx, p, func(pod *model.Object) bool { return v.job.Reloads(v.now.Inv, v.mesh, pod) },
		turnOn); err != nil {
		return nil, err
	}
	if len(p.First) == begun && len(p.work.Edits) == 0 {
		return nil, nil
	}
	stage := v.judged(p.stage(ctx), "switches")
	stage.Plan.Notes = append(stage.Plan.Notes, "First this turns on "+strings.Join(names, " and ")+
		". They stay on, so add them to an installation file if you keep one.")
	return stage, nil
}

// asRendered widens an alteration to the other ConfigMaps into which a part's chart copies the same values.
func (v *rotating) asRendered(
	ctx context.Context, part *cleanup.Part, values helm.Values, alter alteration,
) alteration {
	release := v.now.Records.Installed(v.now.Client, v.now.Inv.Snapshot, v.mesh.Profile, deploy.TargetOf(part))
	if release == nil {
		return alter
	}
	rerender := release.Rerender(ctx, values)
	return func(o *unstructured.Unstructured) error { return errors.Join(rerender(o), alter(o)) }
}

// write gives the control plane the present stage's identity, and then notes since when it serves that.
func (v *rotating) write(ctx context.Context) (*run.Stage, error) {
	inv, profile, p := v.now.Inv, v.mesh.Profile, v.writing()
	edit, reason := v.job.Edit(profile, v.live), "it holds the mesh's identity"
	holders := []*model.Object{}
	for _, place := range rotate.Places(profile, v.home) {
		if o := inv.Get(place.Key()); o != nil && (profile.Identity != nil || place == v.live.IssuerRef) {
			holders = append(holders, o)
		}
	}
	switch returns := v.job.Back && v.job.SelfSigned && v.job.Advanced().Stage == ""; {
	case returns:
		for _, o := range holders {
			p.First = append(p.First, plan.Step{
				Action: plan.Delete, Object: o.Ref, UID: o.UID, Reason: "the control plane goes back to its own CA",
			})
		}
	case v.live.SelfSigned:
		p.work.Edits[v.live.IssuerRef.Key()] = func(o *unstructured.Unstructured) error {
			// An uninstall would otherwise take it for the user's.
			o.SetLabels(map[string]string{"meshctl.io/made-by": "rotate"})
			return edit(o)
		}
		p.First = append(p.First, plan.Step{
			Action: plan.Edit, Object: v.live.IssuerRef,
			Reason: "it is created, and outranks the control plane's own CA",
		})
	default:
		if err := p.edit(ctx, reason, edit, holders...); err != nil {
			return nil, err
		}
	}
	for _, plane := range v.mesh.ControlPlanes() {
		if profile.Identity == nil {
			break
		}
		err := p.amend(plane, func(release *helm.Deployment) error {
			return deploy.ReplaceIdentity(profile.Identity, release, v.job.InForce(v.live))
		})
		if err != nil {
			return nil, err
		}
	}
	reloads := func(pod *model.Object) bool { return v.job.Reloads(inv, v.mesh, pod) }
	if err := v.reload(ctx, p, reloads, func(*cleanup.Part) alteration { return edit }); err != nil {
		return nil, err
	}
	v.awaitPublished(p)
	written := v.job
	written.Written = true
	p.Last = append(p.Last, v.keep(p, &written, "record that this stage is in force"))
	stage := v.judged(p.stage(ctx), "write")
	stage.Plan.Findings = append(stage.Plan.Findings, v.job.Awaited(v.live)...)
	return stage, nil
}

// awaitPublished waits for the copies of the bundle that new pods read.
func (v *rotating) awaitPublished(p *phase) {
	copies := rotate.Copies(v.now.Inv, v.mesh.Profile.Rotation, cleanup.Workloads(v.now.Inv, v.hasProxy))
	if len(copies) == 0 {
		return
	}
	job := v.job
	p.Last = append(p.Last, plan.Step{
		Action: plan.WaitPublished, Targets: model.Targets(copies), Reason: "new pods read the anchors from these",
	})
	p.work.Published = func(o *unstructured.Unstructured) bool {
		bundle := string(bytes.Join(slices.Collect(maps.Values(apiobject.Data(o))), []byte("\n")))
		if whole, found, _ := unstructured.NestedString(o.Object, "spec", "trustBundle"); found {
			bundle = whole
		}
		return job.Accepts(bundle) || len(identity.Parse(bundle)) == 0
	}
}

// judged fits a phase into the job, with what stands in the way of the stages that this run is going to reach.
func (v *rotating) judged(stage *run.Stage, phase string) *run.Stage {
	inv, p := v.now.Inv, stage.Plan
	if v.record == nil {
		_, holdouts := v.sortOut(inv, v.mesh, v.hasProxy)
		p.Findings = append(p.Findings, warnOf(holdouts)...)
	}
	if refs := rotate.Distrustful(inv, v.mesh, v.job.InForce(v.live).Issuer); len(refs) > 0 &&
		v.job.Stage == rotate.SwitchIssuer && !v.job.Short && !v.job.Written {
		p.Findings = append(p.Findings, model.Finding{
			Code: model.TrustAnchorChange, Severity: model.Blocker, Object: v.live.IssuerRef, Related: refs,
			Message: "These hold an older trust bundle, and would not trust the new issuer: " + prose.Some(refs, 5) +
				".",
		}.Advised("Restart them first:", "meshctl", "restart", v.mesh.Profile.Name).
			Offering(model.Allow(model.TrustAnchorChange, "cut them off")))
	}
	p.Findings = slices.Concat(p.Findings, v.linked(), v.job.Unrenewed(v.live))
	p.Findings.Accept(v.now.Allow)
	p.Findings.Sort()
	return v.fit(stage, v.job.Name(v.job.Stage), phase, false)
}

// linked blocks a run that would begin a stage which other clusters must be ready for.
func (v *rotating) linked() model.Findings {
	at := slices.IndexFunc(v.now.Inv.Objects(), v.mesh.Profile.Rotation.Linked.Any)
	due := v.job
	if due.Written || due.Stage == rotate.TrustBoth {
		if due = due.Advanced(); v.Until == v.job.Stage {
			return nil
		}
	}
	partners := v.job.Partners()
	if at < 0 && v.share.InStep >= partners || len(v.job.Stages()) == 1 || due.Stage == "" {
		return nil
	}
	sign := v.secret()
	if at >= 0 {
		sign = v.now.Inv.Objects()[at].Ref
	}
	links := slices.DeleteFunc(slices.Clone(v.now.Inv.Objects()), func(o *model.Object) bool {
		return o.Workload != nil || !v.mesh.Profile.Rotation.Linked.Any(o)
	})
	if v.share.InStep >= max(len(links), partners, 1) {
		return model.Findings{{
			Code: model.LinkedClusters, Severity: model.Info, Object: sign,
			Message: "This run keeps it in step with " + prose.Count(v.share.InStep, "other cluster") +
				" of the same anchor. Every linked cluster must be among them.",
		}}
	}
	before := v.job.Stages()[slices.Index(v.job.Stages(), due.Stage)-1]
	f := model.Finding{
		Code: model.LinkedClusters, Severity: model.Blocker, Object: sign,
		Message: fmt.Sprintf("Other clusters share this one's trust. Each must have passed stage %s, with the same "+
			"new anchor, before any begins %s.", due.Name(before), due.Name(due.Stage)),
	}.Advised("Name them all with --contexts, or take them through one stage at a time with --until.")
	choices := []model.Choice{model.Allow(model.LinkedClusters, "go on, since they have")}
	if !v.job.Passed(before) && !v.Abort {
		choices = slices.Insert(choices, 0, model.Choice{Flags: []string{"--until", before}, Effect: "stop there"})
	}
	return model.Findings{f.Offering(choices...)}
}

// restart rolls what holds the gate, the mesh's own control plane first.
func (v *rotating) restart(ctx context.Context, rollable []*cleanup.Workload, holdouts []holdout) *run.Stage {
	v.outlineStages()
	p := newPhase(v.now, v.mesh, v.job.Name(v.job.Stage), v.Pacing)
	p.Restarts, p.Injected = make([][]plan.Restarting, 2), true
	for _, w := range rollable {
		group := 1
		if part := v.mesh.PartOf(v.now.Inv, w.Object); part != nil && part.Role() == model.RoleControlPlane {
			group = 0
		}
		p.Restarts[group] = append(p.Restarts[group], plan.Restarting{
			Workload: w, Why: "its proxies are from before this stage", Goal: plan.ProxyGoal{Present: true},
		})
	}
	if len(p.Restarts[0]) > 0 {
		// The injector must answer again before the rest can get their proxies, which takes a plan of its own.
		p.Restarts = p.Restarts[:1]
		for _, o := range v.mesh.ControlPlanes()[0].Objects {
			p.Serving = append(p.Serving, o.Ref)
		}
	}
	stage := v.judged(p.stage(ctx), fmt.Sprint("restart ", len(p.Restarts)))
	stage.Plan.Findings = append(stage.Plan.Findings, warnOf(holdouts)...)
	if len(p.Restarts) > 1 {
		stage.Gate = func(now observe.View) []string {
			m := cleanup.FindMesh(now.Inv, v.mesh.Profile)
			stale := v.job.Stale(now.Inv, m, v.since, v.live.Anchor)
			_, holdouts := v.sortOut(now.Inv, m, stale)
			return heldBy(now.Inv, stale, holdouts)
		}
	}
	return stage
}

// finish asks the cluster afresh what is in force, and only then lets go of the way back.
func (v *rotating) finish(ctx context.Context) *run.Stage {
	stages := v.job.Stages()
	name := v.job.Name(stages[len(stages)-1])
	p := newPhase(v.now, v.mesh, name, v.Pacing)
	p.First = []plan.Step{{Action: plan.Probe, Reason: "the identity in force must be the one that was meant"}}
	p.Last = []plan.Step{v.keep(p, nil, "delete Secret "+v.secret().Path())}
	stage := v.fit(p.stage(ctx), name, lastPhase, true)
	stage.DisownsKey = v.job.Back
	stage.ClosingLook = func(ctx context.Context, t *steps.Task, _ []model.Target) error {
		live, err := readLive(ctx, t.Client, v.mesh.Profile, v.home)
		if err != nil {
			return err
		}
		if v.job.Back && v.job.What == rotate.Issuer && live.IssuerOwner != "" {
			return nil
		}
		t.Report.AddNotes(fmt.Sprintf("The mesh trusts %s, and signs with %s.", rotate.Describe(live.Anchor),
			rotate.Describe(live.Issuer)))
		return v.job.Reached(live.Pair)
	}
	return stage
}
