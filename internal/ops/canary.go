package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/jobs/canary"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Canary upgrades a mesh by way of a new revision.
type Canary struct {
	Deploy
	run.Pacing
	// Only are the namespaces to move, after which the job pauses.
	Only []string `json:"only,omitempty"`
	// As, unless empty, is another command that the canary is part of, and Resume holds the words of that.
	As     string   `json:"as,omitempty"`
	Resume []string `json:"-"`
}

var _ = register(func() run.Operation { return &Canary{} })

// Command implements run.Operation.
func (c *Canary) Command() string { return cmp.Or(c.As, "upgrade") }

// Kind implements run.Operation.
func (*Canary) Kind() string { return "canary" }

// Prepare implements run.Operation.
func (c *Canary) Prepare(ctx context.Context, e *run.Engine) error {
	if len(c.Only) > 0 && (c.Abort || c.Until == canary.Install) {
		return input.Badf("--only moves namespaces, so it goes neither with --abort nor with --until install")
	}
	return cmp.Or(c.Check(canary.Install, canary.Move, canary.Retire), c.Deploy.Prepare(ctx, e))
}

func canarySubject(m *cleanup.Mesh) string { return m.Profile.Name + " --canary" }

// Next implements run.Operation.
func (c *Canary) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	m, refusal, err := findForJob(now, c.Mesh)
	if m == nil {
		return refusal, err
	} else if err := c.checkAgainst(now, m); err != nil {
		return nil, err
	}
	return c.pursue(ctx, now, m, canary.Job{})
}

func (c *Canary) checkAgainst(now *run.Situation, m *cleanup.Mesh) (err error) {
	switch {
	case len(m.ControlPlanes()) == 0 && now.Earlier[canarySubject(m)] == nil:
		return input.Badf("no control plane of %s is installed", m.Profile.Name)
	case m.Profile.Revisions == nil:
		return input.Badf("--canary: %s has no revisions; upgrade it in place", m.Profile.Name)
	}
	for _, name := range c.Only {
		err = cmp.Or(err, namespaceExists(now.Inv, name))
	}
	return err
}

// moving is one look at a canary.
type moving struct {
	*Canary
	*run.Pursuit
	given map[string]helm.Values
}

// pursue goes on with the job that is under way, or else with the one given, which may be empty.
func (c *Canary) pursue(ctx context.Context, now *run.Situation, m *cleanup.Mesh, job canary.Job) (*run.Stage, error) {
	p, blocked := now.Pursue(canarySubject(m), c.Pacing, m.Profile.Name)
	if p.Title = "Upgrade " + m.Profile.Name + " by canary"; blocked != nil {
		return blocked, nil
	} else if refusal := plan.Refuse(now.Inv, m, plan.DeployRequest{}, now.Setting); refusal != nil {
		return now.Stage(refusal), nil
	}
	recorded, begun, err := store.Goal[canary.Job](p.Record)
	if begun {
		job = recorded
	}
	v, request := &moving{Canary: c, Pursuit: p}, canary.Request{Revision: c.Revision, Abort: c.Abort}
	if err == nil && !c.Abort && job.Returns == nil && job.Stage != canary.Retire && !now.Locating &&
		len(m.ControlPlanes()) > 0 {
		c.DefaultVersion(job.Version)
		request.Version, v.given, err = c.FetchAll(ctx, now.Inv, m, now.Timeout)
	}
	if err != nil {
		return nil, err
	} else if job, err = job.Settle(m, request); err != nil {
		return p.Refusing(input.Bad(err))
	} else if job.From == "" && c.Abort {
		return p.Without("No canary is under way. To take a finished one back: meshctl rollback " + m.Profile.Name), nil
	} else if job.From == "" {
		return p.Without(), nil
	}
	s := canary.Snapshot{Inv: now.Inv, Mesh: m, Only: c.Only, Record: p.RecordRef()}
	// The first plan may have to stamp a record with the job's ID.
	p.Record = cmp.Or(p.Record, &store.Record{Started: now.Inv.Time})
	if s.ID = p.Record.ID(); v.given != nil {
		s.Tags, s.Outdated = deploy.TakeTags(m.Profile, v.given), c.Outdated(m)
	}
	if err := now.AddReleases(ctx, now.View, &s, job, v.given); err != nil {
		return nil, err
	}
	if v.given != nil && c.File != nil {
		s.Unapplied, s.Tags, err = c.Departures(now.Observer, now.View, m, job.From)
	}
	if err != nil {
		return nil, err
	} else if s.Foreseen, err = v.foresee(ctx, job, s); err != nil {
		return nil, err
	}
	home := cmp.Or(canary.Plane(m, job.From), canary.Plane(m, job.To), &cleanup.Part{}).Namespace
	resume := job.Command(m.Profile.Name)
	if c.Resume != nil {
		resume = c.Resume
	}
	p.Describe(m.Profile.Name, home, resume...)
	p.Title, p.Outline = job.Title(s), store.Outline{Affected: job.Affected(s), Releases: job.Releases(s)}
	p.Deploy = v.deploy
	return p.Next(ctx, jobs.At(job, s))
}

// foresee finds the old control plane's hand edits, what its retirement would break and, at the first look, what would
// stop a later stage.
func (v *moving) foresee(ctx context.Context, job canary.Job, s canary.Snapshot) (findings model.Findings, err error) {
	old := canary.Plane(s.Mesh, job.From)
	if job.Back || job.Stage == canary.Retire || v.Locating || old == nil || old.Release == nil {
		return nil, nil
	}
	if release := v.Records.Installed(v.Client, s.Inv.Snapshot, s.Mesh.Profile, deploy.TargetOf(old)); release != nil {
		edits, err := release.Edits(ctx)
		if err != nil {
			return nil, err
		}
		for _, f := range verify.HandEdits(release.Path(), edits, model.Blocker,
			"The other revision gets only values. Give it the edit as one, and undo that here.") {
			findings = append(findings, f.Offering(model.Allow(model.HandEdit, "go on without it")))
		}
	}
	next := canary.Plane(s.Mesh, job.To)
	want, releases := deploy.Wanted{Mesh: s.Mesh, Placement: &plan.Placement{}}, &deploy.Releases{Observer: v.Observer}
	if !job.Returning() && (!v.Begun() || next == nil) {
		if want, releases, err = v.RenderPhase(ctx, v.Observer, v.View, s.Mesh, job.Whole(s), v.given); err != nil {
			return nil, err
		}
	} else if next == nil {
		return findings, nil
	}
	for i, target := range want.Placement.Releases {
		if target.Component.Role != model.RoleControlPlane {
			c := cleanup.Changes(s.Inv, s.Mesh.Profile, &want.Placement.Releases[i])
			findings = slices.Concat(findings, checks.Settings(c), checks.ReleaseState(s.Inv, c, false))
		}
	}
	if next == nil {
		// Flags say what they change, but a file loses a value by leaving it out.
		severity := map[bool]model.Severity{true: model.Warning, false: model.Info}[v.File != nil]
		findings = append(findings, releases.Succession(old, severity)...)
	}
	want.Placement.Plane = old
	change := releases.Suppose(s.Inv, want, func(string) bool { return true }, job.Retiring(s)...)
	if len(want.Placement.Releases) == 0 {
		change.After = change.After.Under(s.Inv, next)
	}
	change.After.Revisions = slices.DeleteFunc(slices.Clone(change.After.Revisions), func(revision string) bool {
		return revision == job.From
	})
	return append(findings, change.Judge()...), nil
}

// resumeLedger lets a phase go on with its own interrupted attempt, and with any release that the job left
// half written.
func resumeLedger(p *run.Pursuit, phase jobs.Phase) {
	var ledger plan.Ledger
	if p.Begun() && p.Staged.Phase == phase.Name &&
		p.Record.Staged.Aborting() == p.Abort {
		ledger = p.Record.Ledger
	}
	ledger.Baselines = maps.Collect(maps.All(ledger.Baselines))
	for _, r := range p.Inv.Releases {
		if _, known := ledger.Baselines[r.Path()]; !known && r.Pending() &&
			model.JobOf(r.Records[len(r.Records)-1]) == p.Record.ID() {
			ledger.Baselines[r.Path()] = plan.Baseline{Newest: r.DeployedRevision, Deployed: r.DeployedRevision}
		}
	}
	if clear(p.Setting.Ledgers); p.Begun() && (len(ledger.Baselines) > 0 || p.Staged.Phase == phase.Name) {
		p.Setting.Ledgers[phase.Mesh.Profile.Name] = ledger
		p.Setting.Ledgers[phase.Mesh.Profile.Name+" "+phase.Removal] = ledger
	}
}

// deploy plans a phase's releases, with its edits after them. It returns nil if all is written and ready.
func (v *moving) deploy(ctx context.Context, phase jobs.Phase, extend func(*plan.Plan)) (*run.Stage, error) {
	if resumeLedger(v.Pursuit, phase); phase.Removal != "" {
		return v.remove(ctx, phase)
	}
	want, releases, err := v.RenderPhase(ctx, v.Observer, v.View, phase.Mesh, phase.Deployment, v.given)
	if err != nil {
		return nil, err
	}
	stage := planReleases(ctx, v.Situation, want, releases, func(p *plan.Plan) {
		// The edits that follow take the old injector out of the new tag's way.
		p.Findings = slices.DeleteFunc(p.Findings, func(f model.Finding) bool {
			return f.Code == model.DoubleInjection
		})
		extend(p)
	})
	unready := slices.ContainsFunc(want.Placement.Releases, func(r model.Rendering) bool {
		return len(checks.UnreadyWorkloads(v.Inv, v.Inv.OwnedBy(r.Existing))) > 0
	})
	if !stage.Plan.Writes() && !stage.Plan.Blocked() && !unready {
		return nil, nil
	}
	prove := stage.ClosingLook
	stage.ClosingLook = func(ctx context.Context, t *steps.Task, judged []model.Target) error {
		// The job restarts the workloads itself, so their proxies are no news.
		t.Plan.Ledger.ProxySettings = nil
		return prove(ctx, t, judged)
	}
	return stage, nil
}

func (v *moving) remove(ctx context.Context, phase jobs.Phase) (*run.Stage, error) {
	uninstall := &Uninstall{
		UninstallRequest: plan.UninstallRequest{Mesh: phase.Mesh.Profile.Name, Revision: phase.Removal},
	}
	uninstall.Choices.KeepNamespace = true
	stage, err := uninstall.stage(ctx, v.Situation)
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
