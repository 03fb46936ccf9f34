package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs/rotate"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Pacing is what the requests of staged operations share.
type Pacing struct {
	// Until names the stage after which the job pauses.
	Until       string `json:"until,omitempty"`
	Abort       bool   `json:"abort,omitempty"`
	MaxParallel int    `json:"maxParallel,omitempty"`
}

func (p Pacing) check(stages ...string) error {
	switch {
	case p.Until != "" && p.Abort:
		return input.Badf("--abort goes all the way back; leave out --until")
	case p.Until != "" && !slices.Contains(stages, p.Until):
		return input.Badf("--until: %s", prose.Unknown("stage", p.Until, stages))
	}
	return nil
}

// phase collects the edits and restarts of one plan of a staged job.
type phase struct {
	*run.Situation
	plan.Phase
	mesh *cleanup.Mesh
	work steps.Work
}

func newPhase(now *run.Situation, m *cleanup.Mesh, stage string, pacing Pacing) *phase {
	return &phase{
		Situation: now, mesh: m, Phase: plan.Phase{Name: stage, MaxParallel: pacing.MaxParallel},
		work: steps.Work{
			Edits: map[model.Key]func(*unstructured.Unstructured) error{}, Releases: map[string]*helm.Deployment{},
		},
	}
}

type alteration = func(*unstructured.Unstructured) error

// changes reports whether an alteration has anything to do to a live object, and if so keeps it for the step.
func (p *phase) changes(ctx context.Context, o *model.Object, alter alteration) (bool, error) {
	live, err := p.Client.Get(ctx, o.Ref)
	if err != nil {
		return false, cluster.IgnoreGone(err)
	}
	altered := live.DeepCopy()
	if err := alter(altered); err != nil || reflect.DeepEqual(altered.Object, live.Object) {
		return false, err
	}
	p.work.Edits[o.Key()] = alter
	return true, nil
}

// edit adds a step for each of some objects that an alteration changes.
func (p *phase) edit(ctx context.Context, reason string, alter alteration, objects ...*model.Object) error {
	for _, o := range objects {
		if changed, err := p.changes(ctx, o, alter); err != nil {
			return fmt.Errorf("%s: %w", o.Ref, err)
		} else if changed {
			p.First = append(p.First, plan.Step{Action: plan.Edit, Object: o.Ref, UID: o.UID, Reason: reason})
		}
	}
	return nil
}

// amend adds the step that gives a part's release a revision which matches its edited objects, if it needs one.
func (p *phase) amend(part *cleanup.Part, change func(*helm.Deployment) error) error {
	r := part.Release
	if r == nil {
		return nil
	}
	release := p.Records.Installed(p.Client, p.Inv.Snapshot, p.mesh.Profile, deploy.TargetOf(part))
	if release == nil || r.Status != "deployed" {
		return rotate.Obstacle{Finding: model.Finding{
			Code: model.PendingRelease, Severity: model.Blocker, Object: r.Records[len(r.Records)-1].Ref,
			Message: fmt.Sprintf("Release %s is %s, so its record cannot be amended.", r.Path(),
				cmp.Or(r.Unreadable, r.Status)),
		}.Advised("Finish its upgrade, or roll it back, first.")}
	}
	release.Repeat()
	if err := change(release); err != nil {
		return fmt.Errorf("release %s: %w", r.Path(), err)
	}
	deployed := slices.DeleteFunc(slices.Clone(r.Records), func(o *model.Object) bool {
		return o.Labels["status"] != "deployed"
	})
	step := plan.Step{
		Action: plan.AmendRelease, Object: r.Records[0].Ref, Release: r.Path(), Index: r.Revision + 1,
		Targets: model.Targets(deployed),
		Reason:  "a later upgrade must not undo the edits",
	}
	step.Object.Name = fmt.Sprintf("sh.helm.release.v1.%s.v%d", r.Name, step.Index)
	if !release.Amended() {
		// An interrupted run may have stored the revision without superseding the one before.
		step.Index, step.Targets = 0, step.Targets[:max(len(deployed)-1, 0)]
	}
	if len(step.Targets) > 0 {
		p.work.Releases[r.Path()], p.First = release, append(p.First, step)
	}
	return nil
}

func (p *phase) empty() bool {
	return len(p.First)+len(p.Last)+len(slices.Concat(p.Restarts...)) == 0
}

// stage plans the phase by itself.
func (p *phase) stage(ctx context.Context) *run.Stage {
	if p.Injected {
		p.GatherEvidence(ctx, p.Inv, p.mesh, p.mesh.Injectors(p.Inv), "")
	}
	stage := p.Plan(ctx, p.DryRun, func() *plan.Plan {
		planned := &plan.Plan{}
		plan.Extend(p.Inv, p.mesh, planned, p.Phase, p.Setting)
		return planned
	})
	p.equip(stage)
	return stage
}

// equip gives a stage what the phase's steps need.
func (p *phase) equip(stage *run.Stage) {
	stage.Edits, stage.States, stage.Published = p.work.Edits, p.work.States, p.work.Published
	maps.Copy(p.work.Releases, stage.Releases)
	stage.Releases = p.work.Releases
}

// holdout is a workload that holds a gate, and that meshctl cannot roll.
type holdout struct {
	ref    model.Ref
	why    string
	advice model.Advice
}

// sortOut divides the workloads with stale pods into those to roll and the rest.
func sortOut(
	inv *cleanup.Inventory, stale func(*model.Object) bool,
	whyUnrollable func(*cleanup.Workload) (string, model.Advice),
) (rollable []*cleanup.Workload, holdouts []holdout) {
	for _, w := range cleanup.Workloads(inv, stale) {
		if why, advice := whyUnrollable(w); why != "" {
			holdouts = append(holdouts, holdout{w.Ref, why, advice})
		} else {
			rollable = append(rollable, w)
		}
	}
	return rollable, holdouts
}

// heldBy words what a gate waits for: the holdouts, and stale pods that are ending. What can be rolled gets a plan.
func heldBy(inv *cleanup.Inventory, stale func(*model.Object) bool, holdouts []holdout) (pending []string) {
	for _, h := range holdouts {
		pending = append(pending, fmt.Sprintf("%s to be replaced (%s. %s)", h.ref, h.why, h.advice))
	}
	for _, pod := range inv.OfType(model.TypePod) {
		if pod.Terminating() && !pod.Pod.Finished && stale(pod) {
			pending = append(pending, cluster.Lingering(pod))
		}
	}
	return pending
}

func warnOf(holdouts []holdout) (findings model.Findings) {
	for _, h := range holdouts {
		findings = append(findings, model.Finding{
			Code: model.ProxyOutdated, Severity: model.Warning, Object: h.ref,
			Message: fmt.Sprintf("%s holds the job back until its pods are replaced, which meshctl cannot do: %s.",
				h.ref, h.why),
		}.Advised(h.advice.Text, h.advice.Command...))
	}
	return findings
}

// frame is what all plans of one staged job have in common.
type frame struct {
	title, subject string
	record         *store.Record
	staged         store.Staged
	progress       []run.Progress
	// outline is what the run may delete or change, in whichever stage.
	outline store.Outline
	// irreversible is set once --abort would be refused.
	irreversible bool
}

// fit makes a plan a phase of the job. Another follows it, unless it is the last.
func (f frame) fit(stage *run.Stage, name, phase string, last bool) *run.Stage {
	stage.Plan.Title, stage.Plan.Subject = f.title, f.subject
	stage.Name, stage.Phase, stage.Progress, stage.Resumes = name, phase, f.progress, f.record
	f.staged.Stage, f.staged.Phase = name, phase
	stage.Staged = &f.staged
	if !f.irreversible && !slices.Contains(f.staged.Resume, "--abort") {
		stage.WayBack = append(slices.Clone(f.staged.Resume), "--abort")
	}
	for _, p := range f.progress {
		if f.outline.Name = p.Name; !last && (p.State != plan.Done || p.Name == name) {
			stage.Later = append(stage.Later, f.outline)
		}
	}
	return stage
}

// pause returns the stage at which the run ends with the job unfinished.
func (f frame) pause(now *run.Situation) *run.Stage {
	resume := prose.Command(slices.Concat(f.staged.Resume, now.Safekeeping.Flags())...)
	stage := now.Stage(&plan.Plan{Title: f.title, Notes: []string{"To go on: " + resume}})
	stage.Pause, stage.Progress, stage.Resumes = true, f.progress, f.record
	return stage
}

// over returns the stage that has nothing left to do but remove the record, if there is one.
func (f frame) over(now *run.Situation, notes ...string) *run.Stage {
	stage := now.Stage(&plan.Plan{Title: f.title, Subject: f.subject, Notes: notes})
	stage.Resumes, stage.Progress = f.record, f.progress
	return stage
}

// refusing turns an obstacle into a stage that blocks.
func (f frame) refusing(now *run.Situation, stage *run.Stage, err error) (*run.Stage, error) {
	if obstacle, is := errors.AsType[rotate.Obstacle](err); is {
		stage, err = now.Refuse(f.title, obstacle.Finding), nil
		stage.Progress = f.progress
	}
	return stage, err
}

func stateOf(done bool) plan.State {
	if done {
		return plan.Done
	}
	return plan.Pending
}
