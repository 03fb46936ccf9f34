package run

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/gate"
	"github.com/meshctl/meshctl/internal/rules/self"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// NotConfirmed is the refusal of a plan that nobody agreed to.
const NotConfirmed = "not confirmed; review the plan, then add --yes"

// freshFor is how long a look stays good enough to act on. A person at the prompt takes longer.
const freshFor = time.Second

// review plans, and returns the stage to carry out. Without one, the result's status says why.
func (e *Engine) review(ctx context.Context, op Operation, reviewed *store.Plan, result *Result) (*Stage, error) {
	stage, err := e.propose(ctx, op, reviewed, result)
	switch {
	case err != nil:
		return nil, err
	case e.PlanOnly:
		return nil, e.savePlan(ctx, op, stage, result)
	case result.Status == Blocked:
		return nil, nil
	case !stage.writes() && stage.Resumes == nil:
		return stage, nil
	case !stage.writes():
		result.Stopped = stage.Resumes
		return stage, e.askFirst(ctx, op, stage)
	}
	return e.confirm(ctx, op, stage, result)
}

// Preview is what a run would ask consent for. It holds nothing of the look at the cluster.
type Preview struct {
	Plan   *store.Plan
	Writes bool
}

// Preview plans as Run does, with all its blockers, and stops there. It returns a result also with an error.
func (e *Engine) Preview(ctx context.Context, op Operation, reviewed *store.Plan) (*Result, Preview, error) {
	result := &Result{}
	if err := op.Prepare(ctx, e); err != nil {
		return result, Preview{}, err
	}
	stage, err := e.propose(ctx, op, reviewed, result)
	if err != nil {
		return result, Preview{}, InterruptionOr(ctx, err)
	}
	result.Stopped = stage.Resumes
	saved, err := e.saved(op, stage)
	return result, Preview{Plan: saved, Writes: stage.writes()}, err
}

// propose puts the next stage, and all that stands in its way, into the result.
func (e *Engine) propose(ctx context.Context, op Operation, reviewed *store.Plan, result *Result) (*Stage, error) {
	stage, err := e.examine(ctx, op)
	if err != nil {
		return nil, err
	}
	result.show(stage)
	result.Gates = nil
	for _, command := range e.gates(stage).Commands {
		result.Gates = append(result.Gates, gate.Shown(command))
	}
	if err := e.checkGated(stage, reviewed); err != nil {
		return nil, err
	} else if reviewed != nil {
		result.AddFindings(staleness(reviewed, stage)...)
	}
	if !e.PlanOnly {
		_, err := e.Client.LockState(ctx, e.LockNamespace)
		if locked, isLocked := errors.AsType[*cluster.LockedError](err); isLocked {
			result.AddFindings(lockedFinding(locked))
		}
	}
	result.judge()
	return stage, nil
}

// judge sets the status of a result that has changed nothing yet, and reports whether it is blocked.
func (r *Result) judge() (blocked bool) {
	r.Status = Planned
	if r.Findings.Has(model.Blocker) {
		r.Status = Blocked
	}
	return r.Status == Blocked
}

// examine is decide, with the findings that only probes and access reviews can give.
func (e *Engine) examine(ctx context.Context, op Operation) (*Stage, error) {
	stage, err := e.decide(ctx, op)
	if err != nil {
		return nil, err
	}
	p, inv := stage.Plan, stage.Before.Inv
	if len(p.Suspects) > 0 && len(p.Steps) > 0 {
		e.GatherEvidence(ctx, inv, nil, p.Suspects, "")
		p.Findings = append(p.Findings, verify.Suspects(inv, p.Suspects)...)
	}
	denied, err := e.Denied(ctx, p.Permissions(inv, e.LockNamespace))
	p.Findings = append(p.Findings, checks.Permissions(denied, e.PlanOnly)...)
	p.Findings.Accept(e.Allow)
	return stage, err
}

// confirm asks for consent. If that took a while, it plans again, and goes ahead only within what was shown.
func (e *Engine) confirm(ctx context.Context, op Operation, shown *Stage, result *Result) (*Stage, error) {
	asked := time.Now()
	if e.Confirm == nil || !e.Confirm(result) {
		result.Status = Blocked
		result.Refusal = NotConfirmed
		return nil, nil
	}
	if err := e.askFirst(ctx, op, shown); err != nil {
		result.Stopped = shown.Resumes
		return nil, err
	} else if time.Since(asked) < freshFor {
		return shown, nil
	}
	fresh, err := e.decide(ctx, op)
	if err != nil {
		return nil, err
	}
	result.show(fresh)
	result.AddFindings(beyond(shown.Plan, shown.Later, fresh)...)
	if result.judge() {
		return nil, nil
	}
	return fresh, nil
}

func lockedFinding(locked *cluster.LockedError) model.Finding {
	return model.Finding{
		Code: model.Locked, Severity: model.Blocker, Object: locked.Lease,
		Message: "Another run holds the lock: " + locked.Error() + ".",
	}.Advised("Wait for it. If it has died, its Lease expires within 30 seconds.")
}

func (e *Engine) saved(op Operation, stage *Stage) (*store.Plan, error) {
	request, err := json.Marshal(op)
	return &store.Plan{
		Origin:  store.OriginOf(stage.Before.Inv.Snapshot, e.ClusterName),
		Request: map[string]json.RawMessage{op.Kind(): request},
		Allow:   e.Allow, Profiles: e.ProfileSources, Plan: *stage.Plan, Later: stage.Later,
		Safekeeping: e.Safekeeping, Waves: e.Waves, Gated: len(e.Gates.Commands) > 0, Reason: e.Reason,
	}, err
}

func (e *Engine) savePlan(ctx context.Context, op Operation, stage *Stage, result *Result) error {
	if e.PlanFile == "" {
		return nil
	}
	saved, err := e.saved(op, stage)
	if err == nil {
		err = saved.Write(ctx, e.Plans, e.PlanFile)
	}
	if err == nil {
		result.PlanFile = e.PlanFile
	}
	return err
}

// staleness says why a saved plan cannot be applied to the cluster as it is now.
func staleness(saved *store.Plan, fresh *Stage) model.Findings {
	switch {
	case saved.ClusterID != fresh.Before.Inv.ClusterID():
		message := fmt.Sprintf("The plan was made for another cluster, %s.", saved.ClusterName)
		return model.Findings{plan.StaleFinding(model.NamespaceRef("kube-system"), message)}
	case saved.Plan.Blocked():
		// A saved finding has only the text of its advice, so a fresh one that says the same is better.
		findings := slices.Clone(saved.Plan.Findings)
		for i, f := range findings {
			same := slices.IndexFunc(fresh.Plan.Findings, func(other model.Finding) bool {
				return other.Code == f.Code && other.Remedy == f.Remedy
			})
			if same >= 0 {
				findings[i].Advice = fresh.Plan.Findings[same].Advice
			}
		}
		const message = "The plan was blocked when it was made, and cannot be applied."
		return append(findings, plan.StaleFinding(model.Ref{}, message))
	}
	return beyond(&saved.Plan, saved.Later, fresh)
}

// beyond says how a stage, and the outline after it, go beyond a plan and an outline that were reviewed.
func beyond(reviewed *plan.Plan, outline []store.Outline, fresh *Stage) model.Findings {
	covers := func(name string, key model.Key) bool {
		return slices.ContainsFunc(outline, func(o store.Outline) bool { return o.Name == name && o.Covers(key) })
	}
	var covered []model.Key
	for _, stage := range outline {
		if stage.Name == fresh.Name {
			covered = append(covered, verify.Covered(fresh.Before.Inv, stage.Releases, fresh.Plan)...)
		}
	}
	for _, target := range fresh.Plan.Affected {
		if covers(fresh.Name, target.Key()) {
			covered = append(covered, target.Key())
		}
	}
	findings := verify.Beyond(reviewed, covered, fresh.Plan)
	for _, stage := range fresh.Later {
		for _, key := range stage.Affected {
			if !covers(stage.Name, key) {
				message := fmt.Sprintf("Stage %s would change %s, which the reviewed outline lacks.", stage.Name, key)
				findings = append(findings, plan.StaleFinding(model.Ref{}, message))
			}
		}
	}
	return findings
}

// inPod says what follows from meshctl itself running in a pod.
func (e *Engine) inPod(stage *Stage) model.Findings {
	if !stage.writes() {
		return nil
	}
	findings := self.Harmed(stage.Before.Inv, e.OwnPod(), stage.Plan)
	if e.Client.InCluster() && e.Backups.Dir == "" {
		findings = append(findings, self.BackupEndsWithPod())
	}
	return findings
}
