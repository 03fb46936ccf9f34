package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Foreign reports what the teardown would destroy or break that is not its target's.
func Foreign(r *cleanup.Removal) model.Findings {
	var findings model.Findings
	for _, group := range r.Foreign {
		f := model.Finding{
			Code: model.ForeignResource, Severity: blockUnless(r.Choices.Foreign == cleanup.Delete),
			Object: foreignSubject(group), Message: describeForeign(r, group),
			Related: refs(slices.Concat(group.Objects, group.Pointers)),
		}
		if f.Severity == model.Warning {
			f.Message += " It is backed up and deleted first."
		}
		remove := choice("back them up and delete them first", "--foreign", "delete")
		if r.Choices.Foreign == cleanup.Keep {
			f = f.Advised("The namespace is already terminating, so they cannot be kept.")
			findings = append(findings, offer(f, remove))
			continue
		}
		findings = append(findings, offer(f, choice("keep them, and their namespace", "--foreign", "keep"), remove))
	}
	return findings
}

func foreignSubject(group *cleanup.Foreign) model.Ref {
	if group.Release == nil {
		return group.Root.Ref
	}
	if i := slices.IndexFunc(group.Objects, func(o *model.Object) bool {
		return o.Workload != nil && len(o.Owners) == 0
	}); i >= 0 {
		return group.Objects[i].Ref
	}
	return slices.Concat(group.Objects, group.Pointers)[0].Ref
}

func describeForeign(r *cleanup.Removal, group *cleanup.Foreign) string {
	owner := "the release's"
	if profile := r.Scope.Profile(); profile != nil {
		owner = profile.Title + "'s"
	}
	var lines []string
	switch {
	case group.Release != nil && len(group.Objects) > 0:
		lines = append(lines, fmt.Sprintf("Helm release %s (%s) is not %s.",
			group.Release.Path(), kinds(group.Objects), owner))
		if !group.Whole {
			lines = append(lines, "It also lives elsewhere, so only "+prose.Some(refs(group.Objects), examples)+
				" would go.")
		}
	case group.Release != nil:
		lines = append(lines, fmt.Sprintf("Helm release %s is not %s.", group.Release.Path(), owner))
	case len(group.Objects) > 1:
		lines = append(lines, fmt.Sprintf("%s, with %s, is not %s.",
			group.Root.Ref, prose.Count(len(group.Objects)-1, "dependent"), owner))
	default:
		lines = append(lines, fmt.Sprintf("%s is not %s.", group.Root.Ref, owner))
	}
	if group.Owner != nil {
		lines = append(lines, fmt.Sprintf("Garbage collection would remove it along with its owner, %s.",
			group.Owner.Ref))
	}
	for _, pointer := range group.Pointers {
		lines = append(lines, describeCaller(r, pointer))
	}
	return strings.Join(lines, " ")
}

func describeCaller(r *cleanup.Removal, o *model.Object) string {
	backends := o.Backends()
	service := backends[max(slices.IndexFunc(backends, r.BackendGoes), 0)].Key()
	switch {
	case o.APIService != nil:
		return fmt.Sprintf("%s is served by %s. Left behind, it would hang this namespace, "+
			"and every other one deleted after it.", o.Ref, service)
	case o.CRD != nil:
		return fmt.Sprintf("%s converts its instances through %s. Without it they cannot be read or deleted.",
			o.Ref, service)
	}
	return fmt.Sprintf("%s calls %s. Left behind, it would refuse or slow the writes that it matches.", o.Ref, service)
}

// Dangling reports what stays although the Service that it calls goes.
func Dangling(r *cleanup.Removal) model.Findings {
	var findings model.Findings
	for _, o := range r.Dangling {
		f := dangling(o, describeCaller(r, o))
		if r.Scope.Partial {
			f.Code = model.RevisionInUse
			f = f.Offering()
		}
		findings = append(findings, f)
	}
	return findings
}

const repoint = "Point it at another Service, or delete it."

func dangling(o *model.Object, message string) model.Finding {
	f := model.Finding{
		Code: model.OrphanedWebhook, Severity: model.Blocker, Object: o.Ref, Message: message,
	}.Advised(repoint)
	if o.APIService != nil {
		f.Code = model.OrphanedAPIService
	} else if o.CRD != nil {
		f.Code = model.DeadConversionWebhook
	}
	return offer(f, model.Allow(f.Code, "leave it broken"))
}
