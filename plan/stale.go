package plan

import (
	"slices"

	"github.com/meshctl/meshctl/model"
)

// Stale says how a fresh plan goes beyond the one that was reviewed.
// Doing less is fine: an earlier attempt may have done the rest.
func Stale(reviewed, fresh *Plan) model.Findings {
	agreed, names := map[model.Target]bool{}, map[model.Key]bool{}
	for _, target := range reviewed.Affected {
		names[target.Key()] = true
	}
	for _, target := range slices.Concat(reviewed.Affected, reviewed.Backup) {
		agreed[model.Target{UID: target.UID}] = true
	}
	var findings model.Findings
	for _, target := range fresh.Affected {
		if agreed[model.Target{UID: target.UID}] {
			continue
		}
		message := target.String() + " would be deleted or changed now, and is not in the reviewed plan."
		if names[target.Key()] {
			message = target.String() + " has been replaced by another of the same name since the plan was made."
		}
		findings = append(findings, StaleFinding(target.Ref, message))
	}
	for _, f := range fresh.Findings {
		// --allow accepted the losses that the reviewer saw, and no others.
		seen := slices.ContainsFunc(reviewed.Findings, func(other model.Finding) bool {
			return other.Code == f.Code && other.Message == f.Message
		})
		if (f.Code == model.HandEdit || f.Code == model.SettingLost) && f.Severity != model.Blocker && !seen {
			findings = append(findings, StaleFinding(f.Object, "This is not in the reviewed plan: "+f.Message))
		}
	}
	return findings
}

// StaleFinding refuses a reviewed plan.
func StaleFinding(object model.Ref, message string) model.Finding {
	return model.Finding{
		Code: model.StalePlan, Severity: model.Blocker, Object: object, Message: message,
	}.Advised("Make a new plan, and review it.")
}
