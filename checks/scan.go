package checks

import (
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// TeardownGaps blocks each deletion that depends on something that could not be read.
func TeardownGaps(inv *cleanup.Inventory, r *cleanup.Removal) model.Findings {
	var findings model.Findings
	for _, gap := range inv.Gaps {
		if r.Goes(apiServiceOf(inv, gap)) {
			continue
		}
		f := gapFinding(inv, gap)
		if consequence := teardownDependsOn(inv, r, gap); consequence != "" {
			f.Severity, f.Message = model.Blocker, f.Message+" "+consequence
			if gap.GroupVersion != "" {
				f = offer(f, choice("leave the namespaces in place", "--keep-namespace"))
			}
		}
		findings = append(findings, f)
	}
	return append(findings, UnreadableReleases(inv, func(release *model.Release) bool {
		return mayBeTarget(inv, r, release)
	})...)
}

// Gaps reports what could not be read: with the given severity for the vital types, and as info for the rest.
func Gaps(inv *cleanup.Inventory, severity model.Severity, vital ...model.Type) model.Findings {
	var findings model.Findings
	for _, gap := range inv.Gaps {
		if gap.Type == "" {
			continue // The APIService has a finding of its own.
		}
		f := gapFinding(inv, gap)
		f.Severity = model.Info
		if slices.Contains(vital, gap.Type) {
			f.Severity = severity
		} else {
			f.Message += " What depends on them is unverified."
		}
		findings = append(findings, f)
	}
	return findings
}

// UnreadableReleases reports the release records that could not be decoded.
func UnreadableReleases(inv *cleanup.Inventory, blocks func(*model.Release) bool) model.Findings {
	var findings model.Findings
	for _, release := range inv.Releases {
		if release.Unreadable != "" {
			findings = append(findings, unreadableRelease(release, blocks(release)))
		}
	}
	return findings
}

func unreadableRelease(release *model.Release, blocks bool) model.Finding {
	return model.Finding{
		Code: model.IncompleteScan, Severity: blockUnless(!blocks), Object: releaseRef(release),
		Message: fmt.Sprintf("The record of Helm release %s cannot be read: %s.", release.Path(), release.Unreadable),
	}.Advised("Restore the record, or save a copy and delete it:", kubectl("delete", releaseRef(release))...)
}

func mayBeTarget(inv *cleanup.Inventory, r *cleanup.Removal, release *model.Release) bool {
	if slices.Contains(r.Scope.Homes, release.Namespace) ||
		slices.ContainsFunc(r.Parts, func(p *cleanup.Part) bool { return p.Release == release }) {
		return true
	}
	profile := r.Scope.Profile()
	return profile != nil && (r.Scope.WholeMesh() || r.Scope.Partial) &&
		slices.ContainsFunc(profile.Components, func(c model.Component) bool {
			return c.Release == release.Name || slices.ContainsFunc(inv.OwnedBy(release), c.Markers.Any)
		})
}

func apiServiceOf(inv *cleanup.Inventory, gap model.Gap) *model.Object {
	groupVersion := gap.GroupVersion
	if groupVersion == "" {
		groupVersion = inv.Resources[gap.Type].APIVersion
	}
	for _, o := range inv.OfType(model.TypeAPIService) {
		if o.APIService.Backend != nil && o.APIService.GroupVersion == groupVersion {
			return o
		}
	}
	return nil
}

func gapFinding(inv *cleanup.Inventory, gap model.Gap) model.Finding {
	f := model.Finding{Code: model.IncompleteScan, Severity: model.Warning}
	if api := apiServiceOf(inv, gap); api != nil {
		f.Object = api.Ref
	} else if crd := inv.Definition(gap.Type); crd != nil {
		f.Object = crd.Ref
	}
	switch {
	case gap.GroupVersion != "":
		f.Message = fmt.Sprintf("API %s cannot be discovered, so its objects are unknown.", gap.GroupVersion)
		f = f.Advised("Repair its backend or, if the backend is gone, remove it:", "meshctl", "cleanup")
	case gap.Forbidden:
		f.Message = fmt.Sprintf("These credentials may not list %s in all namespaces (forbidden).",
			resourceName(inv.Resources[gap.Type]))
		f = f.Advised("Grant the list permission, or use other credentials.")
	default:
		f.Message = fmt.Sprintf("%s cannot be listed: %s.", resourceName(inv.Resources[gap.Type]), gap.Cause)
		f = f.Advised("Find the cause:", "meshctl", "check")
	}
	return f
}

func resourceName(r model.Resource) string { return string(model.TypeOf(r.Type.Group(), r.Plural)) }

// teardownDependsOn says what a gap leaves unknown that the teardown must know, or "".
func teardownDependsOn(inv *cleanup.Inventory, r *cleanup.Removal, gap model.Gap) string {
	switch t := gap.Type; {
	case t == model.TypeSecret || t == model.TypeConfigMap:
		return "Helm's records may be among them."
	case t == model.TypePod && r.Scope.Mesh != nil && r.Choices.Workloads != cleanup.Keep:
		return "Meshed workloads cannot be ruled out."
	case t.IsRegistration() || slices.Contains([]model.Type{
		model.TypeCRD, model.TypeNamespace, model.TypeService, model.TypeDeployment,
	}, t):
		return "What belongs to the target, or points at it, cannot be told."
	case r.Goes(inv.Definition(t)):
		return "Its CRD would go, with instances that were neither counted nor backed up."
	}
	for _, p := range r.Parts {
		if p.Release != nil && slices.ContainsFunc(p.Release.Objects, func(d model.Declared) bool {
			return d.Type() == gap.Type && gap.Covers(d.Namespace) || d.APIVersion == gap.GroupVersion
		}) {
			return "Release " + p.Release.Path() + " has such objects."
		}
	}
	for _, ns := range r.Namespaces {
		if gap.GroupVersion != "" || inv.Resources[gap.Type].Namespaced && gap.Covers(ns.Name) {
			return "Namespace " + ns.Name + " may hold some."
		}
	}
	return ""
}
