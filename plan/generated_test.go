package plan

import (
	"fmt"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// generated is a made-up cluster, with the truth about who made each object.
type generated struct {
	t         *rapid.T
	objects   []*model.Object
	releases  []*model.Release
	resources map[model.Type]model.Resource
	// mesh holds the objects that the mesh made, and data the users' instances of its CRDs.
	mesh, data map[string]bool
}

var namespaces = []string{"linkerd", "linkerd-viz", "shop", "default", "kube-system"}

func (g *generated) add(apiVersion, kind, namespace string, release *model.Release) *model.Object {
	id := fmt.Sprint("o", len(g.objects))
	o := &model.Object{
		Ref: model.Ref{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: id}, UID: id,
		Annotations: map[string]string{},
	}
	g.objects = append(g.objects, o)
	g.resources[o.Type()] = model.Resource{
		Type: o.Type(), APIVersion: apiVersion, Namespaced: namespace != "", Removable: true,
	}
	if release != nil {
		o.Annotations[model.ReleaseNameAnnotation] = release.Name
		o.Annotations[model.ReleaseNamespaceAnnotation] = release.Namespace
		g.mesh[id] = release.Chart != "other"
	}
	return o
}

func (g *generated) release(chart, namespace string) *model.Release {
	r := &model.Release{Namespace: namespace, Name: fmt.Sprint("r", len(g.releases)), Chart: chart, Status: "deployed"}
	record := g.add("v1", "Secret", namespace, nil)
	g.mesh[record.UID], r.Records, g.releases = chart != "other", []*model.Object{record}, append(g.releases, r)
	return r
}

func (g *generated) crd(kind, group string, release *model.Release) {
	crd := g.add("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", release)
	crd.Name, crd.CRD = crd.Name+"."+group, &model.CRD{
		Type: model.TypeOf(group, kind), Served: []string{"v1"}, Storage: "v1",
	}
	for range rapid.IntRange(0, 2).Draw(g.t, "instances") {
		g.data[g.add(group+"/v1", kind, rapid.SampledFrom(namespaces).Draw(g.t, "namespace"), nil).
			UID] = group == "linkerd.io"
	}
}

// populate adds objects of assorted shapes in a namespace, and some that point into it.
func (g *generated) populate(namespace string, release *model.Release) {
	for _, shape := range rapid.SliceOfN(rapid.IntRange(0, 4), 0, 4).Draw(g.t, "shapes") {
		switch shape {
		case 0:
			workload := g.add("apps/v1", "Deployment", namespace, release)
			workload.Workload = &model.Workload{Template: &model.Object{Pod: &model.Pod{}}}
			pod := g.add("v1", "Pod", namespace, nil)
			pod.Pod, pod.Owners = &model.Pod{}, []model.Owner{
				{Type: model.TypeDeployment, Name: workload.Name, UID: workload.UID, Controller: true},
			}
			g.mesh[pod.UID] = g.mesh[workload.UID]
		case 1, 2:
			service := g.add("v1", "Service", namespace, release)
			service.Service = &model.Service{}
			backend := &model.Backend{Namespace: namespace, Name: service.Name}
			if shape == 1 {
				g.add("apiregistration.k8s.io/v1", "APIService", "", release).APIService = &model.APIService{
					Backend: backend, Available: true,
				}
			} else {
				g.add("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", release).
					Webhooks = []model.Webhook{{Name: "w", Backend: backend}}
			}
		case 3:
			g.add("v1", "ConfigMap", namespace, release).
				Annotations[model.ResourcePolicyAnnotation] = rapid.SampledFrom([]string{"", "", "keep"}).
				Draw(g.t, "policy")
		case 4:
			// Outside the mesh's namespaces, its label claims nothing.
			g.add("v1", "ConfigMap", "shop", release).Labels = map[string]string{
				"linkerd.io/control-plane-ns": "linkerd",
			}
		}
	}
}

func generate(t *rapid.T) *generated {
	g := &generated{t: t, resources: map[model.Type]model.Resource{}, mesh: map[string]bool{}, data: map[string]bool{}}
	for _, name := range namespaces {
		g.add("v1", "Namespace", "", nil).Name = name
	}
	home := rapid.SampledFrom([]string{"linkerd", "linkerd", "default"}).Draw(t, "home")
	crds := g.release("linkerd-crds", home)
	g.crd("ServiceProfile", "linkerd.io", crds)
	g.crd("HTTPRoute", "gateway.networking.k8s.io", crds)
	g.populate(home, g.release("linkerd-control-plane", home))
	g.populate("linkerd-viz", g.release("linkerd-viz", "linkerd-viz"))
	for i := range rapid.IntRange(0, 3).Draw(t, "neighbours") {
		var release *model.Release
		if rapid.Bool().Draw(t, "released") {
			release = g.release("other", rapid.SampledFrom(namespaces).Draw(t, "record"))
			g.crd(fmt.Sprint("Widget", i), "example.com", release)
		}
		g.populate(rapid.SampledFrom(namespaces).Draw(t, "namespace"), release)
	}
	for _, o := range g.objects {
		for _, r := range g.releases {
			if o.Annotations[model.ReleaseNameAnnotation] == r.Name {
				r.Objects = append(r.Objects, model.Declared{Ref: o.Ref})
			}
		}
	}
	return g
}

// inventory indexes the objects in an arbitrary order, as lists that run side by side deliver them.
func (g *generated) inventory() *cleanup.Inventory {
	s := &model.Snapshot{Time: time.Unix(1, 0), Resources: g.resources, Releases: g.releases}
	s.Index(rapid.Permutation(slices.Clone(g.objects)).Draw(g.t, "order"))
	return cleanup.NewInventory(s)
}
