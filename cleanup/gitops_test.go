package cleanup

import (
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestManagersOfAControlPlane(t *testing.T) {
	const subject, app, helmRelease = "Deployment linkerd/linkerd-identity", "Application *", "HelmRelease *"
	application := sketch.Add("argoproj.io/v1alpha1", "Application", "argocd/mesh", "")
	automated := sketch.Field(app, "spec.syncPolicy.automated", "{}")
	tracked := sketch.Annotate(subject, "argocd.argoproj.io/tracking-id",
		"mesh:apps/Deployment:linkerd/linkerd-identity")
	listed := sketch.Field(app, "status.resources",
		`[{"group":"apps","kind":"Deployment","namespace":"linkerd","name":"linkerd-identity"}]`)
	flux := sketch.Add("helm.toolkit.fluxcd.io/v2", "HelmRelease", "linkerd/"+plane, "")
	fluxV1 := sketch.Add("helm.fluxcd.io/v1", "HelmRelease", "linkerd/control-plane", "")
	sketch.Table{
		"nobody": sketch.Gives(""),
		"an Application syncs": sketch.Gives("argocd/mesh active true & waits true", application, automated,
			tracked),
		"and heals": sketch.Gives("waits false", application, automated, tracked,
			sketch.Field(app, "spec.syncPolicy.automated.selfHeal", "true")),
		"by hand only":        sketch.Gives("active false", application, tracked),
		"it lists the object": sketch.Gives("argocd/mesh", application, listed),
		"for another cluster": sketch.Gives("", application, listed,
			sketch.Field(app, "spec.destination.name", "prod")),
		"its marks alone": sketch.Gives("active false, unseen true", tracked),
		"which cannot be looked up": sketch.Gives("active true, unseen true", tracked,
			sketch.Forbidden(model.TypeApplication)),
		"Helm's instance label": sketch.Gives("", application,
			sketch.Label(subject, "app.kubernetes.io/instance", "mesh")),
		"a generated Application": sketch.Gives("by ApplicationSet argocd/all", application, tracked,
			sketch.Add("argoproj.io/v1alpha1", "ApplicationSet", "argocd/all", ""), sketch.Owned(app,
				"ApplicationSet *")),
		"a HelmRelease": sketch.Gives("active true & flux suspend helmrelease", flux),
		"a suspended one": sketch.Gives("active false", flux, sketch.Field(helmRelease, "spec.suspend",
			"true")),
		"one of another release": sketch.Gives("", flux, sketch.Field(helmRelease, "spec.releaseName", "other")),
		"a Kustomization elsewhere": sketch.Gives("Kustomization infra active false, unseen true",
			sketch.Label(subject, "kustomize.toolkit.fluxcd.io/name", "infra")),
		"Flux 1": sketch.Gives("active true & kubectl scale deployment/helm-operator", fluxV1),
		"with its operator scaled off": sketch.Gives("active false", fluxV1, sketch.Add("apps/v1", "Deployment",
			"flux/helm-operator", "")),
	}.Check(t, "linkerd", func(s *model.Snapshot) (text string) {
		objects, releases := []*model.Object{recorded.Named(t, s, subject)}, []*model.Release{
			s.Release("linkerd", plane),
		}
		for _, m := range ManagersOf(NewInventory(s), objects, releases) {
			text += fmt.Sprintf("%s active %t, unseen %t, waits %t, by %s, %s\n", m.Ref, m.Active, m.Unseen,
				m.WaitsForCommit, m.Generator, m.Suspend)
		}
		return text
	})
}
