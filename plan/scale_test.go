package plan

import (
	"fmt"
	"testing"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/model"
)

// crowded is a Linkerd with meshed Deployments of five outdated pods each, in a hundred namespaces that opt in.
func crowded(pods int) *model.Snapshot {
	g := &generated{resources: map[model.Type]model.Resource{}, mesh: map[string]bool{}}
	g.add("v1", "Namespace", "", nil).Name = "linkerd"
	plane := g.release("linkerd-control-plane", "linkerd")
	plane.AppVersion = "edge-26.8.3"
	injector := g.add("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "", plane)
	injector.Webhooks = []model.Webhook{
		{Name: "linkerd-proxy-injector.linkerd.io", Backend: &model.Backend{Namespace: "linkerd", Name: "injector"}},
	}
	plane.Objects = []model.Declared{{Ref: injector.Ref}}
	const teams, replicas = 100, 5
	for i := range teams {
		ns := g.add("v1", "Namespace", "", nil)
		ns.Name = fmt.Sprint("team-", i)
		ns.Annotations["linkerd.io/inject"] = "enabled"
	}
	for i := range pods / replicas {
		namespace := fmt.Sprint("team-", i%teams)
		g.add("v1", "Service", namespace, nil).Service = &model.Service{}
		workload := g.add("apps/v1", "Deployment", namespace, nil)
		workload.Workload = &model.Workload{
			Template: &model.Object{
				Ref: model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: namespace}, Pod: &model.Pod{},
			},
		}
		for range replicas {
			pod := g.add("v1", "Pod", namespace, nil)
			pod.Pod = &model.Pod{Containers: []model.Container{{Name: "linkerd-proxy", Image: "proxy:edge-26.5.5"}}}
			pod.Owners = []model.Owner{
				{Type: model.TypeDeployment, Name: workload.Name, UID: workload.UID, Controller: true},
			}
		}
	}
	s := &model.Snapshot{Time: time.Unix(1, 0), Resources: g.resources, Releases: g.releases}
	s.Index(g.objects)
	return s
}

// The pairs of sizes show whether a planner grows faster than the cluster.
func BenchmarkPlannersAmongMeshedPods(b *testing.B) {
	profiles, err := mesh.Profiles(nil)
	if err != nil {
		b.Fatal(err)
	}
	setting := Setting{Profiles: profiles, LockNamespace: "default"}
	findings := func(p *Plan, err error) model.Findings {
		if err != nil {
			b.Fatal(err)
		}
		return p.Findings
	}
	for name, work := range map[string]func(*cleanup.Inventory, *cleanup.Mesh) model.Findings{
		"blocked": func(inv *cleanup.Inventory, _ *cleanup.Mesh) model.Findings {
			return findings(Uninstall(inv, UninstallRequest{}, setting))
		},
		"unmesh": func(inv *cleanup.Inventory, _ *cleanup.Mesh) model.Findings {
			p, err := Uninstall(inv, UninstallRequest{Choices: cleanup.Choices{Workloads: cleanup.Unmesh}}, setting)
			return append(findings(p, err), checks.Permissions(p.Permissions(inv, "default"), true)...)
		},
		"check": func(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
			return append(Survey(inv, profiles), checks.DataPlane(m, checks.Drifts(inv, m, checks.Upcoming{}))...)
		},
	} {
		for _, pods := range []int{5_000, 50_000} {
			b.Run(fmt.Sprint(name, "/", pods), func(b *testing.B) {
				s := crowded(pods)
				for b.Loop() {
					inv := cleanup.NewInventory(s)
					m, _ := FindMesh(inv, profiles, "linkerd")
					if found := work(inv, m); len(found) < pods/5 {
						b.Fatalf("only %d findings", len(found))
					}
				}
			})
		}
	}
}
