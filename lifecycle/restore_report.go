package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func unrestored(ref model.Ref, code model.Code, why string) model.Finding {
	return model.Finding{
		Code: code, Severity: model.Error, Object: ref, Message: fmt.Sprintf("%s did not come back: %s.", ref, strings.TrimSuffix(why, ".")),
		Remedy: "Remove the cause and run the command again, or leave it out with " + prose.Command("--ignore", ref.Kind+"/"+ref.Name) + ".",
	}
}

// reportUnrestored lists each object whose step failed or was held back. causes holds, by step, the failure behind that.
func (e *execution) reportUnrestored(causes map[string]*stepError) error {
	if len(causes) == 0 {
		return nil
	}
	var missing model.Findings
	for _, step := range e.plan.Steps {
		switch cause := causes[step.ID]; {
		case cause == nil || !step.Writes() || step.Action == plan.Nudge:
		case cause.step.ID != step.ID:
			f := unrestored(step.Object, model.MissingObject, "it needs what failed in the step "+cause.Error())
			f.Remedy = "Remove that cause, and run the command again."
			missing = append(missing, f)
		case checks.Refused(cause.err.Error()):
			missing = append(missing, unrestored(step.Object, model.AdmissionRefused, cause.err.Error()))
		default:
			missing = append(missing, unrestored(step.Object, model.MissingObject, cause.err.Error()))
		}
	}
	if e.addFindings(missing...); len(missing) > 0 {
		return fmt.Errorf("%s did not come back, and the rest did; the first failure: %w", prose.Count(len(missing), "object"), e.failures[0])
	}
	return e.failures[0]
}

// checkRestored is the second witness of a restore. What was written must be there, and what was healthy when it was saved must be again.
func (e *execution) checkRestored(ctx context.Context, step plan.Step) error {
	v, err := e.observe(ctx, cluster.Look{}, noRelease)
	if err != nil {
		return err
	}
	var meshes []*cleanup.Mesh
	for _, profile := range e.profiles {
		if m := cleanup.FindMesh(v.inv, profile); m.Installed() {
			meshes = append(meshes, m)
		}
	}
	findings, notes := e.health(ctx, v.inv, meshes, CheckRequest{})
	if e.report.Notes = append(e.report.Notes, notes...); ctx.Err() != nil {
		// Probes that were cut short show no fault.
		return context.Cause(ctx)
	}
	judged := map[model.Key]bool{}
	for _, target := range step.Targets {
		judged[target.Key()] = true
	}
	for _, written := range e.steps {
		// A pod or a Job may have run to its end.
		if key := written.Object.Key(); written.Action == plan.Create && written.State == plan.Done && !key.Type.RunsPods() && v.inv.Absent(key) {
			judged[key], findings = true, append(findings, unrestored(written.Object, model.MissingObject, "it was created, and something has deleted it again"))
		}
	}
	// Of the notes, only unproved injection says something about what came back.
	findings = slices.DeleteFunc(findings, func(f model.Finding) bool {
		return f.Severity == model.Info && (f.Code != model.Unverified || !strings.HasPrefix(f.Message, "Injection"))
	})
	e.addFindings(findings...)
	if faults := slices.DeleteFunc(findings, func(f model.Finding) bool { return f.Severity != model.Error || !judged[f.Object.Key()] }); len(faults) > 0 {
		return fmt.Errorf("what came back has %s", prose.Count(len(faults), "error"))
	}
	return nil
}
