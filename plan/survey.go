package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Survey reports what repair-namespace and cleanup would find, other than the registrations, which health rules cover.
func Survey(inv *cleanup.Inventory, profiles []*model.Profile) model.Findings {
	var findings model.Findings
	for _, ns := range inv.OfType(model.TypeNamespace) {
		trouble, age := ns.Fields["status.conditions"], inv.Time.Sub(ns.Deleted)
		if !ns.Terminating() || trouble == "" && age < time.Minute {
			continue
		}
		f := model.Finding{
			Code: model.TerminatingObject, Severity: model.Warning, Object: ns.Ref,
			Message: fmt.Sprintf("Namespace %s has been terminating for %s. %s", ns.Name, prose.Age(age), trouble),
		}.Advised("", "meshctl", "repair-namespace", ns.Name)
		findings = append(findings, f)
	}
	setting := Setting{Profiles: profiles}
	codes := []model.Code{
		model.StuckFinalizer, model.StuckPod, model.DeadConversionWebhook, model.StrandedObject, model.OrphanedCRD,
	}
	for _, f := range slices.Concat(Repair(inv, RepairRequest{All: true}, setting).Findings,
		Cleanup(inv, CleanupRequest{CRDs: cleanup.Delete}, setting).Findings) {
		if !slices.Contains(codes, f.Code) {
			continue
		}
		if f.Code == model.OrphanedCRD {
			f = f.Advised("", "meshctl", "cleanup", "--plan")
		} else if f.Choices != nil {
			f = f.Advised("For a CRD, see meshctl cleanup --plan. For a namespace:",
				"meshctl", "repair-namespace", "--all", "--plan")
		}
		findings = append(findings, f.Offering())
	}
	return AsErrors(findings)
}
