package ops

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs/canary"
	"github.com/meshctl/meshctl/internal/jobs/rotate"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Canary upgrades a mesh by way of a new revision. Where it stands is in its run record.
type Canary struct {
	Deploy
	Pacing
	// Only are the namespaces to move, after which the job pauses.
	Only []string `json:"only,omitempty"`

	// passed are the phases that this run has found or made complete, so that it need not render them again.
	passed map[string]bool
}

var _ = register(func() run.Operation { return &Canary{} })

// Command implements run.Operation.
func (*Canary) Command() string { return "upgrade" }

// Kind implements run.Operation.
func (*Canary) Kind() string { return "canary" }

// Prepare implements run.Operation.
func (c *Canary) Prepare(ctx context.Context, e *run.Engine) error {
	if len(c.Only) > 0 && (c.Abort || c.Until == canary.Install) {
		return input.Badf("--only moves namespaces, so it goes neither with --abort nor with --until install")
	}
	c.passed = map[string]bool{}
	return cmp.Or(c.check(canary.Install, canary.Move, canary.Retire), c.Deploy.Prepare(ctx, e))
}

// moving is one look at a canary upgrade.
type moving struct {
	*Canary
	frame
	now  *run.Situation
	mesh *cleanup.Mesh
	job  canary.Job
	// old and next are the two control planes. Either can be nil.
	old, next *cleanup.Part
	given     map[string]helm.Values
}

// Next implements run.Operation.
func (c *Canary) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	if unseen := unseenInstalls(now.Inv); len(unseen) > 0 {
		return now.Refuse("Make a change to a mesh", unseen...), nil
	}
	m, err := now.FindMesh(now.View, c.Mesh)
	switch {
	case err != nil:
		return nil, err
	case m == nil || len(m.ControlPlanes()) == 0:
		return nil, input.Badf("no control plane of %s is installed", cmp.Or(c.Mesh, "a mesh"))
	case m.Profile.Revisions == nil:
		return nil, input.Badf("--canary: %s has no revisions; upgrade it in place", m.Profile.Name)
	}
	v := &moving{Canary: c, now: now, mesh: m}
	v.subject, v.title = m.Profile.Name+" --canary", "Upgrade "+m.Profile.Name+" by canary"
	v.record = now.Earlier[v.subject]
	if blocked := now.InProgress(m.Profile.Name, v.record); blocked != nil {
		return blocked, nil
	}
	if refusal := plan.Refuse(now.Inv, m, plan.DeployRequest{}, now.Setting); refusal != nil {
		return now.Stage(refusal), nil
	}
	for _, name := range c.Only {
		if err := namespaceExists(now.Inv, name); err != nil {
			return nil, err
		}
	}
	stage, err := v.decide(ctx)
	return v.refusing(now, stage, err)
}

func (v *moving) decide(ctx context.Context) (*run.Stage, error) {
	if v.record != nil && v.record.Staged != nil {
		if err := json.Unmarshal(v.record.Staged.State, &v.job); err != nil {
			return nil, fmt.Errorf("the run record of the canary is damaged: %w", err)
		}
	}
	if err := v.settle(ctx); err != nil {
		return nil, err
	}
	v.old, v.next = canary.Plane(v.mesh, v.job.From), canary.Plane(v.mesh, v.job.To)
	if v.job.From == "" || v.old == nil && v.job.Stage == canary.Retire && !v.Abort || v.next == nil && v.job.Back {
		if v.record == nil && v.Abort {
			return v.over(v.now, "No canary is under way. A finished one has no way back, since the old revision is "+
				"gone; upgrade again by canary, to the earlier version."), nil
		}
		return v.over(v.now), nil
	}
	for _, plane := range []*cleanup.Part{v.old, v.next} {
		if plane != nil && plane.Release == nil {
			return nil, input.Badf("control plane %s has no Helm release; take it over first: meshctl upgrade %s "+
				"--version %s --adopt", plane.Name, v.mesh.Profile.Name, plane.Version)
		}
	}
	if v.old == nil && !v.Abort {
		return nil, fmt.Errorf("revision %s has been removed in the middle of the job; delete %s to start afresh",
			v.job.From, v.record.InProgress(v.now.Setting.LockNamespace, model.Error).Object)
	}
	v.staged = store.Staged{
		Home: v.now.Inv.Namespace(cmp.Or(v.old, v.next).Namespace).Target(), Mesh: v.mesh.Profile.Name,
		Resume: []string{"meshctl", "upgrade", v.mesh.Profile.Name, "--canary"},
	}
	for _, part := range v.mesh.Parts {
		if part.Release != nil {
			v.outline.Releases = append(v.outline.Releases, part.Release.Path())
		}
	}
	if v.Abort {
		return v.back(ctx)
	}
	return v.forward(ctx)
}

func (v *moving) obstacle(message, advice string, flags ...string) error {
	f := model.Finding{
		Code: model.JobInProgress, Severity: model.Blocker,
		Object: model.NamespaceRef(v.mesh.ControlPlanes()[0].Namespace), Message: message,
	}
	return rotate.Obstacle{
		Finding: f.Advised(advice, append([]string{"meshctl", "upgrade", v.mesh.Profile.Name, "--canary"},
			flags...)...),
	}
}

// settle decides between which revisions the job goes, and fetches the charts that the way forward needs.
func (v *moving) settle(ctx context.Context) error {
	planes := v.mesh.ControlPlanes()
	slices.SortStableFunc(planes, func(a, b *cleanup.Part) int {
		return checks.CompareVersions(a.Deployed(), b.Deployed())
	})
	recorded := v.job.To != ""
	switch {
	case v.job.Back && !v.Abort:
		return v.obstacle("A canary is being taken back.", "Finish that first:", "--abort")
	case v.Abort && v.job.Stage == canary.Retire:
		return v.obstacle("There is no way back: the removal of revision "+v.job.From+" has begun.",
			"Finish the upgrade:")
	case recorded && (v.Abort || v.job.Stage == canary.Retire):
		return nil
	case v.Abort && len(planes) == 1:
		return nil
	case v.Abort:
		// Somebody has begun it by hand.
		v.job.To = cmp.Or(v.Revision, planes[len(planes)-1].Revision)
		if canary.Plane(v.mesh, v.job.To) == nil {
			return input.Badf("--revision: there is no revision %s", v.job.To)
		}
		v.job.Version = canary.Plane(v.mesh, v.job.To).Deployed()
	default:
		version, err := v.fetch(ctx, planes[0])
		if err != nil {
			return err
		}
		if recorded && (version != v.job.Version || cmp.Or(v.Revision, v.job.To) != v.job.To) {
			return v.obstacle(fmt.Sprintf("A canary to %s, as revision %s, is under way.", v.job.Version, v.job.To),
				"Finish it, or add --abort to take it back:", "--version", v.job.Version)
		}
		v.job.Version, v.job.To = version, cmp.Or(v.job.To, v.Revision, canary.RevisionFor(version))
	}
	others := slices.DeleteFunc(planes, func(p *cleanup.Part) bool { return p.Revision == v.job.To })
	switch {
	case recorded:
	case len(others) > 1:
		return input.Badf("%s has several control planes to leave; name the new one with --revision, or first "+
			"uninstall all but one", v.mesh.Profile.Name)
	case len(others) == 1:
		v.job.From = others[0].Revision
	case v.mesh.Version() != v.job.Version:
		return input.Badf("revision %s is the installed one; name another with --revision", v.job.To)
	}
	return nil
}

// fetch gets the charts of all stages at once, and returns their version.
func (v *moving) fetch(ctx context.Context, installed *cleanup.Part) (string, error) {
	all := &plan.Placement{Plane: installed}
	for _, part := range v.mesh.Parts {
		if part.Release != nil || part.Role() == model.RoleControlPlane {
			all.Releases = append(all.Releases, deploy.TargetOf(part))
		}
	}
	v.DefaultVersion(v.job.Version)
	given, err := v.Given(v.mesh.Profile, all)
	if err != nil {
		return "", input.Bad(err)
	}
	v.given = given
	want := deploy.Wanted{DeployRequest: plan.DeployRequest{Upgrade: true}, Mesh: v.mesh, Placement: all}
	if err := v.Fetch(ctx, want, v.now.Timeout); err != nil {
		return "", err
	}
	lead := v.Charts[v.mesh.Profile.ControlPlane().Chart]
	return cmp.Or(lead.AppVersion(), lead.Version()), nil
}

// step is one phase of the job. Its planner returns nil if the cluster is past it.
type step struct {
	stage, phase string
	planner      func(context.Context, string) (*run.Stage, error)
}

// first returns the first of some phases that has anything to do, or nil.
func (v *moving) first(ctx context.Context, phases ...step) (*run.Stage, error) {
	for _, s := range phases {
		key := s.stage + " " + s.phase
		if v.passed[key] {
			continue
		}
		// Only the phase that was interrupted may take a half-written release for its own.
		if clear(v.now.Setting.Ledgers); v.record != nil && v.record.Staged.Stage == s.stage &&
			v.record.Staged.Phase == s.phase {
			for _, subject := range []string{"", " " + v.job.From, " " + v.job.To} {
				v.now.Setting.Ledgers[v.mesh.Profile.Name+subject] = v.record.Ledger
			}
		}
		stage, err := s.planner(ctx, s.stage)
		if err != nil {
			return nil, err
		} else if stage == nil {
			v.passed[key] = s.phase != restartPhase
			continue
		}
		if !v.job.Back {
			v.job.Stage = s.stage
		}
		v.staged.State, err = json.Marshal(v.job)
		v.markProgress(s.stage)
		v.irreversible = v.job.Stage == canary.Retire
		return v.fit(stage, s.stage, s.phase, s.phase == lastPhase), err
	}
	return nil, nil
}

const restartPhase = "restart"

// markProgress notes that the stages before one are done.
func (v *moving) markProgress(due string) {
	at := slices.IndexFunc(v.progress, func(p run.Progress) bool { return p.Name == due })
	for i := range v.progress {
		v.progress[i].State = stateOf(i < at)
	}
}

func (v *moving) restartCount() int {
	return len(cleanup.Workloads(v.now.Inv, v.job.Stale(v.now.Inv, v.mesh, nil)))
}

// deploy plans some rendered releases, with a phase's edits after them. It returns nil if all is written and ready.
func (v *moving) deploy(ctx context.Context, want deploy.Wanted, releases *deploy.Releases, edits *phase) *run.Stage {
	want.NoRollback = true
	stage := planReleases(ctx, v.now, want, releases, func(p *plan.Plan) {
		// The edits that follow take the old injector out of the new tag's way.
		p.Findings = slices.DeleteFunc(p.Findings, func(f model.Finding) bool {
			return f.Code == model.DoubleInjection
		})
		if !edits.empty() {
			plan.Extend(v.now.Inv, v.mesh, p, edits.Phase, v.now.Setting)
		}
	})
	edits.equip(stage)
	prove := stage.ClosingLook
	stage.ClosingLook = func(ctx context.Context, t *steps.Task, judged []model.Target) error {
		// The job restarts the workloads itself, so their proxies are no news.
		t.Plan.Ledger.ProxySettings = nil
		return prove(ctx, t, judged)
	}
	ready := !slices.ContainsFunc(want.Placement.Releases, func(r model.Rendering) bool {
		return len(checks.UnreadyWorkloads(v.now.Inv, v.now.Inv.OwnedBy(r.Existing))) > 0
	})
	if !stage.Plan.Writes() && !stage.Plan.Blocked() && ready {
		return nil
	}
	return stage
}

// remove plans the teardown of a revision.
func (v *moving) remove(ctx context.Context, revision string) (*run.Stage, error) {
	uninstall := &Uninstall{UninstallRequest: plan.UninstallRequest{Mesh: v.mesh.Profile.Name, Revision: revision}}
	uninstall.Choices.KeepNamespace = true
	stage, err := uninstall.stage(ctx, v.now)
	if err != nil {
		return nil, err
	}
	for i, kept := range stage.Plan.Kept {
		if kept.Object.Type() == model.TypeNamespace {
			stage.Plan.Kept[i].Reason = "the other revision runs there"
		}
	}
	return stage, nil
}

// leftBy names what a revision has made at run time, which goes with it.
func (v *moving) leftBy(revision string) (keys []model.Key) {
	for _, o := range cleanup.MeshScope(v.mesh, "", revision).Leftovers {
		keys = append(keys, o.Key())
	}
	return keys
}
