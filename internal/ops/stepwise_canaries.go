package ops

import (
	"cmp"
	"context"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs/canary"
	"github.com/meshctl/meshctl/internal/jobs/stepwise"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

var canaryStages = []string{canary.Install, canary.Move, canary.Retire}

// byCanaries takes each step as a canary of its own. They share one run record, which holds the one under way.
func (s *Stepwise) byCanaries(ctx context.Context, now *run.Situation, m *cleanup.Mesh) (*run.Stage, error) {
	record := now.Earlier[canarySubject(m)]
	job, begun, err := store.Goal[canary.Job](record)
	switch {
	case err != nil:
		return nil, err
	case s.Abort && begun && job.Stage == canary.Retire && len(m.ControlPlanes()) == 1:
		p, _ := now.Pursue(canarySubject(m), s.Pacing)
		p.Title = "Give up the upgrade of " + m.Profile.Name
		return p.Without("The canary to " + job.Version + " had finished. To take it back: meshctl rollback " +
			m.Profile.Name), nil
	case s.Abort || now.Locating:
		return s.pursue(ctx, now, m, canary.Job{})
	}
	var recorded []string
	if begun {
		recorded = append(slices.Clone(record.Staged.Steps), job.Version)[:max(len(record.Staged.Steps), 1)]
	}
	steps, err := s.route(ctx, now, m, recorded)
	if err != nil {
		p, _ := now.Pursue(canarySubject(m), s.Pacing)
		p.Title = "Upgrade " + m.Profile.Name + " by canary"
		return p.Refusing(err)
	}
	until := stepwise.Named(m.Profile, steps, s.Until)
	if until != "" && !slices.Contains(steps, until) && !slices.Contains(canaryStages, until) {
		return nil, input.Badf("--until: %s", prose.Unknown("stage", until, slices.Concat(steps, canaryStages)))
	}
	at := slices.IndexFunc(steps, func(step string) bool {
		return begun && step == job.Version || !begun && !checks.AtLeast(m.Profile, m.Version(), step)
	})
	if at = cmp.Or(at+1, len(steps)) - 1; slices.Contains(steps[:at], until) {
		return nil, input.Badf("--until: the job is past step %s already", until)
	}
	for ; ; at++ {
		stage, err := s.canaryTo(ctx, now, m, at)
		if err != nil || len(steps) == 1 {
			return stage, err
		}
		finished := stage.Position != nil && stage.Position.Reached() && !stage.Pause && !stage.Plan.Blocked()
		if finished && at < len(steps)-1 && steps[at] != until {
			// A new ID tells the next canary's revisions from this one's.
			now.Jobs = slices.DeleteFunc(slices.Clone(now.Jobs),
				func(other *store.Record) bool { return other == record })
			now.Earlier[canarySubject(m)] = &store.Record{
				Started: now.Inv.Time, Backup: cmp.Or(record, &store.Record{}).Backup,
			}
			continue
		}
		if !begun {
			if err := s.addForeseen(ctx, now, m, stage, steps[at+1:]); err != nil {
				return nil, err
			}
		}
		return s.asStep(stage, m, at, finished), nil
	}
}

// resume returns the words that go on with the whole job.
func (s *Stepwise) resume(m *cleanup.Mesh) []string {
	if s.Resume != nil {
		return s.Resume
	}
	return []string{"upgrade", m.Profile.Name, "--stepwise", "--canary", "--version", s.Steps[len(s.Steps)-1]}
}

func (s *Stepwise) canaryTo(ctx context.Context, now *run.Situation, m *cleanup.Mesh, at int) (*run.Stage, error) {
	one := s.Canary
	one.Inputs, one.Resume = *s.ByStep[s.Steps[at]], s.resume(m)
	if at < len(s.Steps)-1 {
		one.Revision = ""
	}
	if !slices.Contains(canaryStages, one.Until) {
		one.Until = ""
	}
	defer func() { *s.ByStep[s.Steps[at]] = one.Inputs }()
	return one.pursue(ctx, now, m, canary.Job{})
}

func (s *Stepwise) addForeseen(
	ctx context.Context, now *run.Situation, m *cleanup.Mesh, stage *run.Stage, steps []string,
) error {
	if len(m.ControlPlanes()) != 1 {
		return nil
	}
	foreseen, notes, err := s.foresee(ctx, now, m, steps)
	stage.Plan.Notes = append(stage.Plan.Notes, notes...)
	stage.Plan.Findings = append(stage.Plan.Findings, foreseen...)
	stage.Plan.Findings.Accept(now.Allow)
	return err
}

// asStep makes a canary's stage a part of the step with some index.
func (s *Stepwise) asStep(stage *run.Stage, m *cleanup.Mesh, at int, finished bool) *run.Stage {
	if stage.Position == nil || len(m.ControlPlanes()) == 0 {
		return stage
	}
	if stage.Plan.Title = stepwiseTitle(m, m.Version(), s.Steps[at:]) + ", by canaries"; stage.Staged != nil {
		stage.Staged.Steps = s.Steps
	}
	if finished && at < len(s.Steps)-1 {
		stage.Pause = true
		stage.Plan.Notes = []string{"To go on: " + prose.Command(append([]string{"meshctl"}, s.resume(m)...)...)}
	}
	outline := store.Outline{Releases: m.Releases()}
	for _, later := range stage.Later {
		outline.Affected = append(outline.Affected, later.Affected...)
	}
	home := m.ControlPlanes()[0]
	for _, step := range s.Steps {
		revision := canary.RevisionFor(step)
		if step == s.Steps[len(s.Steps)-1] {
			revision = cmp.Or(s.Revision, revision)
		}
		outline.Revisions = append(outline.Revisions, revision)
		outline.Releases = append(outline.Releases,
			home.Namespace+"/"+m.Profile.Revisions.Qualify(home.Component.Release, revision))
	}
	impact, inner := model.Impact{}, stage.Name
	for _, p := range stage.Progress {
		impact = impact.Or(p.Impact)
	}
	stage.Name, stage.Phase, stage.Progress, stage.Later = s.Steps[at], inner+" "+stage.Phase, nil, nil
	for i, step := range s.Steps {
		p := run.Progress{
			Name: step, State: plan.Pending, Impact: impact,
			Summary: "install revision " + outline.Revisions[i] + ", move to it, and remove the one before",
		}
		if i < at || i == at && finished {
			p.State = plan.Done
		} else if !stage.Pause {
			outline.Name = step
			stage.Later = append(stage.Later, outline)
		}
		stage.Progress = append(stage.Progress, p)
	}
	if !slices.Contains(canaryStages, s.Until) && len(s.Only) == 0 {
		stage.SumImpact(stepwise.Named(m.Profile, s.Steps, s.Until))
	}
	return stage
}
