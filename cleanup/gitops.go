package cleanup

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/model"
)

const (
	typeHelmReleaseV1 model.Type = "HelmRelease.helm.fluxcd.io"
	typeKustomization model.Type = "Kustomization.kustomize.toolkit.fluxcd.io"
)

// Manager is a GitOps object that applies others.
type Manager struct {
	Ref  model.Ref
	Tool string
	// Active is set if it would put back what is deleted.
	Active bool
	// Unseen is set if only its marks were found: it may live in another cluster.
	Unseen bool
	// Suspend is the command that stops it.
	Suspend []string
	// WaitsForCommit is set if it syncs by itself, but only when its source changes.
	WaitsForCommit bool
	// Generator is what makes this object, and would undo a suspension.
	Generator model.Ref
}

// ManagersOf returns the GitOps objects that track any of the objects or releases.
func ManagersOf(inv *Inventory, objects []*model.Object, releases []*model.Release) []Manager {
	var managers []Manager
	add := func(m Manager) {
		if !slices.ContainsFunc(managers, func(known Manager) bool { return known.Ref == m.Ref }) {
			managers = append(managers, m)
		}
	}
	listed := argoResources(inv)
	for _, o := range objects {
		if app := listed[o.Key()]; app != nil {
			add(application(app))
		} else if m, ok := argoManager(inv, o); ok {
			add(m)
		}
		for t, prefix := range map[model.Type]string{model.TypeHelmRelease: "helm", typeKustomization: "kustomize"} {
			prefix += ".toolkit.fluxcd.io/"
			if name := o.Labels[prefix+"name"]; name != "" {
				add(fluxManager(inv, model.Key{Type: t, Namespace: o.Labels[prefix+"namespace"], Name: name}))
			}
		}
	}
	for _, hr := range inv.OfType(model.TypeHelmRelease, typeHelmReleaseV1) {
		if slices.ContainsFunc(releases, func(r *model.Release) bool { return installs(hr, r) }) {
			add(fluxManager(inv, hr.Key()))
		}
	}
	slices.SortFunc(managers, func(a, b Manager) int { return a.Ref.Key().Compare(b.Ref.Key()) })
	return managers
}

// FluxReleaseName is the name that a HelmRelease gives its release. Flux shortens one that is too long for Helm.
func FluxReleaseName(own, releaseName, targetNamespace string) string {
	const longest, digits = 53, 12
	name := cmp.Or(releaseName, strings.TrimPrefix(targetNamespace+"-"+own, "-"))
	if len(name) <= longest {
		return name
	}
	return name[:longest-digits-1] + "-" + fmt.Sprintf("%x", sha256.Sum256([]byte(name)))[:digits]
}

func installs(helmRelease *model.Object, r *model.Release) bool {
	target, given := helmRelease.Fields["spec.targetNamespace"], helmRelease.Fields["spec.releaseName"]
	name := FluxReleaseName(helmRelease.Name, given, target)
	namespace := cmp.Or(helmRelease.Fields["spec.storageNamespace"], helmRelease.Namespace)
	if helmRelease.Type() == typeHelmReleaseV1 {
		name = cmp.Or(given, helmRelease.Namespace+"-"+strings.TrimPrefix(target+"-"+helmRelease.Name, "-"))
		namespace = cmp.Or(target, helmRelease.Namespace)
	}
	return r.StorageNamespace() == namespace && r.Name == name
}

func fluxManager(inv *Inventory, key model.Key) Manager {
	m := Manager{
		Tool: "Flux", Ref: model.Ref{
			APIVersion: key.Type.Group() + "/v1", Kind: key.Type.Kind(), Namespace: key.Namespace, Name: key.Name,
		},
	}
	m.Suspend = []string{"flux", "suspend", strings.ToLower(m.Ref.Kind), key.Name, "-n", key.Namespace}
	if o := inv.Get(key); o != nil {
		m.Ref, m.Active = o.Ref, o.Fields["spec.suspend"] != "true"
	} else {
		m.Unseen = true
		_, m.Active = inv.Unread(key.Type, key.Namespace)
	}
	if key.Type == typeHelmReleaseV1 {
		m.Suspend, m.Active = helmOperator(inv)
	}
	return m
}

// helmOperator says how to stop Flux 1's operator, and whether it may be running. Its HelmRelease cannot be suspended,
// and deleting one uninstalls the release.
func helmOperator(inv *Inventory) (stop []string, running bool) {
	operator, running := model.Key{Namespace: "flux", Name: "helm-operator"}, true
	for _, o := range inv.OfType(model.TypeDeployment) {
		if o.Labels["app"] == "helm-operator" || o.Name == "helm-operator" || o.Name == "flux-helm-operator" {
			operator = o.Key()
			running = len(inv.PodsOf(o.Key())) > 0
			if running {
				break
			}
		}
	}
	return []string{
		"kubectl", "scale", "deployment/" + operator.Name, "-n", operator.Namespace, "--replicas=0",
	}, running
}
