package verify

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Objections says why the rest of a plan no longer holds, given one that was made midway.
func Objections(reviewed, fresh *plan.Plan) model.Findings {
	findings := slices.Concat(fresh.Findings, plan.Stale(reviewed, fresh))
	return plan.AsErrors(slices.DeleteFunc(findings, func(f model.Finding) bool {
		return f.Severity != model.Blocker && f.Code != model.MeshedWorkload
	}))
}

// Uncovers reports whether a plan that was made midway has a cause that the running one does not deal with.
func Uncovers(running, fresh *plan.Plan) bool {
	return fresh.Blocked() || slices.ContainsFunc(fresh.Steps, func(s plan.Step) bool {
		planned := slices.ContainsFunc(running.Steps, func(own plan.Step) bool { return own.ID == s.ID })
		return s.Writes() && s.Action != plan.Nudge && !planned
	})
}

// Beyond says how a fresh plan goes beyond a reviewed one, and beyond the objects that its outline named.
func Beyond(reviewed *plan.Plan, outlined []model.Key, fresh *plan.Plan) model.Findings {
	named := map[model.Key]bool{}
	for _, key := range outlined {
		named[key] = true
	}
	// The outline showed that an object would change, and no setting that would be lost with that.
	covered := *reviewed
	covered.Backup = slices.Clone(reviewed.Backup)
	for _, target := range fresh.Affected {
		if named[target.Key()] {
			covered.Backup = append(covered.Backup, target)
		}
	}
	return plan.Stale(&covered, fresh)
}

// WithoutDryRunDoubts drops the notes on dry runs that could not be made, since the writes are about to show the same.
func WithoutDryRunDoubts(findings model.Findings, runs []model.DryRun) model.Findings {
	return slices.DeleteFunc(findings, func(f model.Finding) bool {
		return f.Code == model.Unverified && len(f.Related) > 0 &&
			slices.ContainsFunc(runs, func(run model.DryRun) bool { return run.Ref == f.Object })
	})
}

// WrittenWhileUnconverted reports the instances that changed while their CRD's conversion was off.
// saved returns the resource version of an object's copy in the backup, or "".
func WrittenWhileUnconverted(
	crd model.Ref, instances []*unstructured.Unstructured, saved func(uid string) string,
) (findings model.Findings) {
	for _, o := range instances {
		if o.GetDeletionTimestamp() != nil || saved(string(o.GetUID())) == o.GetResourceVersion() {
			continue
		}
		ref := apiobject.RefOf(o)
		findings = append(findings, model.Finding{
			Code: model.DeadConversionWebhook, Severity: model.Warning, Object: crd, Related: []model.Ref{ref},
			Message: fmt.Sprintf("%s changed while conversion was off, and may have lost fields.", ref),
		}.Advised("Compare it with its copy in the backup."))
	}
	return findings
}

// Covered returns what a later stage may touch although no outline named it: what belongs to an outlined release, and
// what it changes without destroying it.
func Covered(inv *cleanup.Inventory, releases []string, fresh *plan.Plan) (keys []model.Key) {
	for _, step := range fresh.Steps {
		if slices.Contains([]plan.Action{plan.Roll, plan.Edit, plan.Adopt, plan.Reissue}, step.Action) {
			keys = append(keys, step.Object.Key())
		}
	}
	for _, target := range fresh.Affected {
		if r := inv.ReleaseOf(inv.Root(inv.ByUID(target.UID))); r != nil && slices.Contains(releases, r.Path()) {
			keys = append(keys, target.Key())
		}
	}
	return keys
}
