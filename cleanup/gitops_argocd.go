package cleanup

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/meshctl/meshctl/model"
)

// argoResources returns, by object, the Application that lists it.
// That holds whichever label or annotation Argo CD tracks by.
func argoResources(inv *Inventory) map[model.Key]*model.Object {
	listed := map[model.Key]*model.Object{}
	for _, app := range inv.OfType(model.TypeApplication) {
		var resources []struct{ Group, Kind, Namespace, Name string }
		if !deploysHere(app) || json.Unmarshal([]byte(app.Fields["status.resources"]), &resources) != nil {
			continue
		}
		for _, r := range resources {
			key := model.Key{Type: model.TypeOf(r.Group, r.Kind), Name: r.Name}
			if inv.Resources[key.Type].Namespaced {
				key.Namespace = r.Namespace
			}
			listed[key] = app
		}
	}
	return listed
}

// deploysHere is false for an Application that manages another cluster, which may well have objects of the same names.
func deploysHere(app *model.Object) bool {
	return model.Pattern("|https://kubernetes.default.svc*").Matches(app.Fields["spec.destination.server"]) &&
		model.Pattern("|in-cluster").Matches(app.Fields["spec.destination.name"])
}

func application(app *model.Object) Manager {
	_, automated := app.Fields["spec.syncPolicy.automated"]
	m := Manager{
		Tool: "Argo CD", Ref: app.Ref, Active: automated && app.Fields["spec.syncPolicy.automated.enabled"] != "false",
		Suspend: []string{"argocd", "app", "set", app.Path(), "--sync-policy", "none"},
	}
	m.WaitsForCommit = m.Active && app.Fields["spec.syncPolicy.automated.selfHeal"] != "true"
	for _, owner := range app.Owners {
		if owner.Type == model.TypeApplicationSet {
			m.Generator = model.Ref{
				APIVersion: app.APIVersion, Kind: owner.Type.Kind(), Namespace: app.Namespace, Name: owner.Name,
			}
		}
	}
	return m
}

// argoManager goes by an object's own marks.
func argoManager(inv *Inventory, o *model.Object) (Manager, bool) {
	tracked, _, _ := strings.Cut(o.Annotations["argocd.argoproj.io/tracking-id"], ":")
	tracked = cmp.Or(tracked, o.Labels["argocd.argoproj.io/instance"])
	// Helm charts set this label too, so it needs a second sign: Argo CD's field manager, or an Application of that
	// name.
	name, certain := cmp.Or(tracked, o.Labels["app.kubernetes.io/instance"]), tracked != "" || o.SyncedByArgoCD
	if name == "" || !certain && o.Annotations[model.ReleaseNameAnnotation] != "" {
		return Manager{}, false
	}
	for _, app := range inv.OfType(model.TypeApplication) {
		if (name == app.Name || name == app.Namespace+"_"+app.Name) && (certain || deploysHere(app)) {
			return application(app), true
		}
	}
	_, unread := inv.Unread(model.TypeApplication, "")
	return Manager{
		Tool: "Argo CD", Ref: model.Ref{APIVersion: "argoproj.io/v1alpha1", Kind: "Application", Name: name},
		Unseen: true, Active: unread,
		Suspend: []string{"argocd", "app", "set", name, "--sync-policy", "none"},
	}, certain
}
