// Package controllers knows what Flux and Argo CD do otherwise than meshctl. It takes values and returns values.
package controllers

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Controller is one that deploys charts.
type Controller string

// The controllers.
const (
	Flux   Controller = "Flux"
	ArgoCD Controller = "Argo CD"
)

// Declaration is how an object has its controller deploy a release.
type Declaration struct {
	Object     model.Ref
	Controller Controller
	// Storage is the namespace in which Flux keeps the release's records.
	Namespace, Name, Storage string
	// Destination is the name or the address of the cluster that it deploys to, or "" for the controller's own.
	Destination string
	Suspended   bool
	// These say what becomes of a crds/ folder: at an install, and with the new and the changed CRDs of an upgrade.
	CreatesCRDs, AddsCRDs, ReplacesCRDs bool
	// Prunes is set if what a chart drops is deleted unasked.
	Prunes bool
	// DependsOn holds "namespace/name" of the HelmReleases that go first. Wave orders Applications.
	DependsOn []string
	Wave      int
	// Ignored selects the objects in which a sync leaves some fields as they are.
	Ignored model.Matches
}

// Change is a declaration, and what its release would do to the cluster.
type Change struct {
	Declaration
	// Set is nil for a release that was not rendered, which can still be a link in an order.
	Set *cleanup.Changeset
	// Writes is set if the release would be deployed.
	Writes bool
	// Varying are the objects that differ each time the chart is rendered.
	Varying []model.Ref
}

func finding(code model.Code, severity model.Severity, object model.Ref, format string, args ...any) model.Finding {
	f := model.Finding{Code: code, Severity: severity, Object: object, Message: fmt.Sprintf(format, args...)}
	if severity == model.Blocker {
		return f.Offering(model.Allow(code, "accept that"))
	}
	return f
}

// Judge returns what follows from some changes of one mesh being left to their controllers.
func Judge(profile *model.Profile, changes []Change) (findings model.Findings) {
	for _, c := range changes {
		if c.Set == nil {
			continue
		}
		findings = slices.Concat(findings, c.moved(), c.regenerated())
		if c.Writes {
			findings = slices.Concat(findings, c.crdFolder(), c.dropped(), c.unordered(profile, changes))
		}
		if c.Writes && c.Suspended {
			findings = append(findings, finding(model.NotInForce, model.Warning, c.Object,
				"%s is suspended, so all this happens only once it is resumed.", c.Object))
		}
	}
	return findings
}

// moved finds a release whose records Flux would look for in another namespace.
func (c Change) moved() model.Findings {
	if c.Controller != Flux || c.Set.Existing == nil || c.Set.Existing.Supposed ||
		c.Set.Existing.StorageNamespace() == c.Storage {
		return nil
	}
	return model.Findings{finding(model.BreakingChange, model.Blocker, c.Object,
		"Release %s has its records in namespace %s, and Flux would look in %s. It would install the release anew, "+
			"and first uninstall it if it was its own.", c.Set.Path(), c.Set.Existing.StorageNamespace(), c.Storage).
		Advised("Set storageNamespace: " + c.Set.Existing.StorageNamespace() + ".")}
}

// crdFolder finds the CRDs that the chart brings, and that the controller would leave out.
func (c Change) crdFolder() model.Findings {
	var left []string
	creates := c.AddsCRDs && c.Set.Existing != nil || c.CreatesCRDs && c.Set.Existing == nil
	for _, o := range c.Set.Created {
		if o.InCRDFolder && !creates {
			left = append(left, o.Name)
		}
	}
	for _, o := range c.Set.Changed {
		if o.InCRDFolder && !c.ReplacesCRDs {
			left = append(left, o.Name)
		}
	}
	if len(left) == 0 {
		return nil
	}
	advice := map[Controller]string{
		Flux: "Set install.crds and upgrade.crds to CreateReplace.", ArgoCD: "Remove skipCrds.",
	}[c.Controller]
	return model.Findings{finding(model.MissingPrerequisite, model.Blocker, c.Object,
		"%s would not apply the new or changed CRDs in the crds/ folder of release %s: %s.", c.Controller, c.Set.Path(),
		prose.Some(left, 5)).Advised(advice + " Or apply them by other means first.")}
}

// dropped finds what meshctl would spare of all that the new chart drops, and the controller would not.
func (c Change) dropped() (findings model.Findings) {
	for _, o := range c.Set.Spared {
		keep, kept := model.ResourcePolicyAnnotation+": keep", o.Annotations[model.ResourcePolicyAnnotation] == "keep"
		if c.Controller == ArgoCD {
			// Helm's policy stops only the deletion of an Application.
			const options = "argocd.argoproj.io/sync-options"
			keep, kept = options+": Prune=false", strings.Contains(o.Annotations[options], "Prune=false")
		}
		if kept {
			continue
		}
		code, severity, when := model.SettingLost, model.Blocker, ""
		if cleanup.HoldsData(o.Type()) {
			code = model.CRDRemoval
		}
		if !c.Prunes {
			severity, when = model.Warning, ", at the next sync that prunes"
		}
		findings = append(findings, finding(code, severity, o.Ref,
			"The new chart drops %s, and %s would delete it with all that it holds%s.", o.Ref, c.Controller, when).
			Advised("First give it the annotation "+keep+"."))
	}
	return findings
}

// regenerated finds the certificates that Argo CD makes anew each time, since its templates cannot look up the old.
func (c Change) regenerated() model.Findings {
	secrets := slices.DeleteFunc(slices.Clone(c.Varying), func(ref model.Ref) bool {
		return ref.Type() != model.TypeSecret || c.Ignored.Any(&model.Object{Ref: ref})
	})
	if c.Controller != ArgoCD || len(secrets) == 0 {
		return nil
	}
	f := finding(model.WebhookCertificate, model.Warning, c.Object,
		"Argo CD renders release %s with new certificates at each sync, and webhooks fail while a Secret and its "+
			"caBundle are of different renderings: %s.", c.Set.Path(), prose.Some(secrets, 5))
	f.Related = secrets
	return model.Findings{
		f.Advised("List them and their webhooks in ignoreDifferences, with the sync option " +
			"RespectIgnoreDifferences=true, or let cert-manager issue them."),
	}
}

// unordered finds the releases that change too, that this one needs first, and that it would not wait for.
func (c Change) unordered(profile *model.Profile, all []Change) model.Findings {
	var early []string
	for _, other := range all {
		if other.Writes && other.Object != c.Object &&
			profile.DependsOn(c.Set.Component.Name, other.Set.Component.Name) &&
			!c.waitsFor(other, all) {
			early = append(early, other.Object.Path())
		}
	}
	if len(early) == 0 {
		return nil
	}
	advice := map[Controller]string{
		Flux: "List those in its dependsOn.", ArgoCD: "Give it a later sync wave, in a parent Application.",
	}[c.Controller]
	return model.Findings{finding(model.MissingPrerequisite, model.Warning, c.Object,
		"%s needs %s to be deployed first, and %s would not wait for that.", c.Object, prose.Some(early, 5),
		c.Controller).Advised(advice)}
}

func (c Change) waitsFor(other Change, all []Change) bool {
	if c.Controller == ArgoCD {
		return c.Wave > other.Wave
	}
	awaited := sets.New(c.DependsOn...)
	for before := 0; before < len(awaited); {
		before = len(awaited)
		for _, first := range all {
			if awaited.Has(first.Object.Path()) {
				awaited.Insert(first.DependsOn...)
			}
		}
	}
	return awaited.Has(other.Object.Path())
}

// DeletesCRDs reports whether removing some parts would delete any of their CRDs. Argo CD leaves all of those, and
// Helm those of a crds/ folder.
func DeletesCRDs(parts []*cleanup.Part) bool {
	return slices.ContainsFunc(parts, func(part *cleanup.Part) bool {
		return slices.ContainsFunc(part.Objects, func(o *model.Object) bool {
			byHelm := part.Release != nil && !part.Release.Supposed
			return o.CRD != nil && o.Annotations[model.ResourcePolicyAnnotation] != "keep" &&
				byHelm && o.Annotations[model.ReleaseNameAnnotation] != ""
		})
	})
}

// Orphans says why a release stays although its object goes, or is replaced by one without it. It returns "" if the
// controller removes the release.
func Orphans(d Declaration, object *model.Object, replaced bool) string {
	cascades := slices.ContainsFunc(object.Finalizers, func(name string) bool {
		return strings.HasPrefix(name, "resources-finalizer.argocd.argoproj.io")
	})
	switch {
	case d.Controller == Flux && d.Suspended && !replaced:
		return d.Object.String() + " is suspended"
	case d.Controller == ArgoCD && !replaced && !cascades:
		return d.Object.String() + " has no finalizer that deletes its resources"
	}
	return ""
}

// Reworded makes a plan's findings those of a review. That a controller is in charge is none, and since meshctl deploys
// nothing, the only flag that bears on a blocker is the one that accepts it.
func Reworded(findings model.Findings) (kept model.Findings) {
	for _, f := range findings {
		if f.Code == model.GitOpsManaged {
			continue
		}
		if f.Choices = nil; f.Severity == model.Blocker {
			f.Choices = []model.Choice{model.Allow(f.Code, "accept that")}
		}
		switch {
		case f.Code == model.VersionSkip && len(f.Advice.Command) > 0:
			f.Advice = model.Advice{Text: "Give each minor version a commit of its own, and restart proxies between."}
		case strings.Contains(f.Advice.Text, "--set "):
			f.Advice = model.Advice{Text: "To keep a setting, give it in the values of the object that deploys it."}
		}
		kept = append(kept, f.Advised(f.Advice.Text, f.Advice.Command...))
	}
	return kept
}

// Meant picks the destination that a cluster is, from those of one mesh's objects. certain is false if it is only the
// likeliest, and found if there is none such. hosts says that a controller runs in the cluster.
func Meant(destinations []string, cluster string, hosts bool) (meant string, found, certain bool) {
	destinations = slices.Compact(slices.Sorted(slices.Values(destinations)))
	switch {
	case slices.Contains(destinations, cluster):
		return cluster, true, true
	case slices.Contains(destinations, "") && (hosts || len(destinations) == 1):
		return "", true, true
	case len(destinations) == 1:
		return destinations[0], true, false
	}
	return "", false, false
}
