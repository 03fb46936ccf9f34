package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/jobs/stepwise"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Stepwise upgrades a mesh across several versions, with a stage for each step.
type Stepwise struct {
	Canary
	ByCanary bool `json:"byCanary,omitempty"`
	Route
}

// Route is the steps of an upgrade, with the charts of each, so that a saved plan needs nothing else.
type Route struct {
	Steps  []string                  `json:"steps,omitempty"`
	ByStep map[string]*deploy.Inputs `json:"byStep,omitempty"`
}

var _ = register(func() run.Operation { return &Stepwise{} })

// Kind implements run.Operation.
func (*Stepwise) Kind() string { return "stepwise" }

// Prepare implements run.Operation.
func (s *Stepwise) Prepare(ctx context.Context, e *run.Engine) error {
	if len(s.Only) > 0 && !s.ByCanary {
		return input.Badf("--only needs --canary")
	}
	return cmp.Or(s.Check(s.Until), s.Deploy.Prepare(ctx, e))
}

func stepwiseSubject(m *cleanup.Mesh) string { return m.Profile.Name + " --stepwise" }

// Next implements run.Operation.
func (s *Stepwise) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	m, refusal, err := findForJob(now, s.Mesh)
	switch {
	case m == nil:
		return refusal, err
	case s.ByCanary:
		if err := s.checkAgainst(now, m); err != nil {
			return nil, err
		}
		return s.byCanaries(ctx, now, m)
	}
	p, blocked := now.Pursue(stepwiseSubject(m), s.Pacing, m.Profile.Name)
	if p.Title = "Upgrade " + m.Profile.Name + " by steps"; blocked != nil {
		return blocked, nil
	} else if refusal := plan.Refuse(now.Inv, m, plan.DeployRequest{}, now.Setting); refusal != nil {
		return now.Stage(refusal), nil
	}
	job, begun, err := store.Goal[stepwise.Job](p.Record)
	switch {
	case err != nil:
		return nil, err
	case !begun && s.Abort:
		return p.Without("No upgrade by steps is under way. To go back: meshctl rollback " + m.Profile.Name), nil
	case job.Back && !s.Abort:
		return now.Refuse(p.Title, p.Record.InProgress(now.Setting.LockNamespace, model.Blocker)), nil
	case !begun:
		job.From = m.Version()
	}
	if job.Steps, err = s.route(ctx, now, m, job.Steps); err != nil {
		return p.Refusing(err)
	}
	job.Back, p.Until = s.Abort, stepwise.Named(m.Profile, job.Steps, s.Until)
	if err := p.Check(job.Steps...); err != nil {
		return nil, err
	}
	p.Record = cmp.Or(p.Record, &store.Record{Started: now.Inv.Time})
	snapshot := stepwise.Snapshot{Inv: now.Inv, Mesh: m, ID: p.Record.ID()}
	var notes []string
	if begun {
		snapshot.Record = p.RecordRef()
	} else if snapshot.Foreseen, notes, err = s.foresee(ctx, now, m, job.Steps[1:]); err != nil {
		return nil, err
	}
	if !s.Abort && !now.Locating {
		if job, err = job.WithValues(snapshot, len(s.Values) > 0); err != nil {
			return nil, input.Bad(err)
		}
	}
	p.Describe(m.Profile.Name, append(m.ControlPlanes(), &cleanup.Part{})[0].Namespace,
		"upgrade", m.Profile.Name, "--stepwise", "--version", job.To())
	p.Title, p.Outline = stepwiseTitle(m, job.From, job.Steps), store.Outline{Releases: m.Releases()}
	if job.Back {
		p.Title = "Take back the upgrade of " + m.Profile.Name + ", to " + job.From
	}
	p.Deploy = func(ctx context.Context, phase jobs.Phase, _ func(*plan.Plan)) (*run.Stage, error) {
		resumeLedger(p, phase)
		if step := stepwise.Step(phase.Name); job.Back {
			return returnToRevisions(ctx, now, m, job.Before[step])
		}
		return s.deployStep(ctx, now, m, phase.Name)
	}
	stage, err := p.Next(ctx, jobs.At(job, snapshot))
	if err != nil {
		return stage, err
	}
	if stage.Plan.Notes = append(stage.Plan.Notes, notes...); !begun && stage.Phase == stepwise.CatchUp {
		// This plan only restarts, so the first step has not been rendered either.
		err = s.addForeseen(ctx, now, m, stage, job.Steps[:1])
	}
	return stage, err
}

func stepwiseTitle(m *cleanup.Mesh, from string, steps []string) string {
	last := len(steps) - 1
	title := fmt.Sprintf("Upgrade %s from %s to %s", m.Profile.Name, from, steps[last])
	if last > 0 {
		title += ", by way of " + strings.Join(steps[:last], " and ")
	}
	return title
}

// route returns the steps, which are the recorded ones if a job is under way.
func (s *Stepwise) route(
	ctx context.Context, now *run.Situation, m *cleanup.Mesh, recorded []string,
) ([]string, error) {
	asked := s.Version()
	switch {
	case len(recorded) > 0 && (s.Abort || asked == "" || asked == recorded[len(recorded)-1]):
		s.Steps = recorded
	case len(s.Steps) > 0:
	case asked == "":
		return nil, input.Badf("--stepwise needs --version")
	default:
		to, offered, err := s.Destination(ctx, m.Profile, now.Timeout)
		if err != nil {
			return nil, err
		} else if len(recorded) > 0 && to != recorded[len(recorded)-1] {
			return nil, jobs.Obstacle{Finding: jobs.Blocker(model.JobInProgress, model.Ref{},
				"An upgrade to "+recorded[len(recorded)-1]+" is under way.",
				"Finish it with that version, or add --abort to take it back.")}
		}
		if s.Steps = recorded; len(recorded) == 0 {
			s.Steps, err = stepwise.Path(m.Profile, m.Version(), to, offered, stepwise.MaxStep(m, s.ByCanary))
		}
		if err != nil {
			return nil, err
		}
	}
	if s.ByStep == nil {
		s.ByStep = map[string]*deploy.Inputs{}
	}
	for i, step := range s.Steps {
		s.ByStep[step] = cmp.Or(s.ByStep[step], s.At(step, i == len(s.Steps)-1))
	}
	return s.Steps, nil
}

// inPlace returns the upgrade in place to one step. keep stores the charts that it has fetched.
func (s *Stepwise) inPlace(
	now *run.Situation, m *cleanup.Mesh, step string,
) (d *Deploy, want deploy.Wanted, keep func(), err error) {
	d = &Deploy{DeployRequest: s.DeployRequest, Inputs: *s.ByStep[step]}
	d.Upgrade, d.Revision = true, ""
	if d.File != nil {
		want, _, err = deploy.Place(now.Inv, m, d.File)
	} else {
		want = deploy.Wanted{DeployRequest: d.DeployRequest, Mesh: m}
		want.Placement, err = plan.Place(now.Inv, m, d.DeployRequest)
	}
	return d, want, func() { *s.ByStep[step] = d.Inputs }, input.Bad(err)
}

func (s *Stepwise) deployStep(
	ctx context.Context, now *run.Situation, m *cleanup.Mesh, step string,
) (*run.Stage, error) {
	d, want, keep, err := s.inPlace(now, m, step)
	if err != nil {
		return nil, err
	}
	defer keep()
	want.Restart = true
	return d.stage(ctx, now, want, nil)
}

// foresee renders some later steps against the cluster as it is, and returns what is new in each.
func (s *Stepwise) foresee(
	ctx context.Context, now *run.Situation, m *cleanup.Mesh, steps []string,
) (findings model.Findings, notes []string, err error) {
	lasting := []model.Code{
		model.ConfigInvalid, model.BreakingChange, model.MissingPrerequisite, model.Retired, model.SettingLost,
		model.CRDRemoval, model.StoredVersion, model.CarriedValue, model.OwnershipConflict,
	}
	seen := map[string]bool{}
	for _, step := range steps {
		d, want, keep, err := s.inPlace(now, m, step)
		if err != nil {
			return nil, nil, err
		}
		want.Restart = false
		releases, err := d.render(ctx, now, want)
		if keep(); err != nil {
			return nil, nil, fmt.Errorf("step %s: %w", step, err)
		}
		for _, note := range releases.Notes {
			if !seen[note] {
				seen[note], notes = true, append(notes, "By step "+step+": "+note)
			}
		}
		setting := now.Setting
		setting.Allow, setting.Ledgers = nil, nil
		p := plan.Deploy(now.Inv, m, want.DeployRequest, want.Placement, releases.Identity, setting)
		for _, f := range slices.Concat(p.Findings, releases.Foresee(now.Inv, want, p.Deploys)) {
			if key := strings.ReplaceAll(f.Message, step, ""); slices.Contains(lasting, f.Code) && !seen[key] {
				seen[key], f.Message = true, "By step "+step+": "+f.Message
				findings = append(findings, f)
			}
		}
	}
	if len(steps) > 0 {
		notes = append(notes, "The settings that each later step changes are worked out at its turn.")
	}
	return findings, notes, nil
}
