package checks

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"slices"

	"k8s.io/client-go/util/cert"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// trustGroup is the pods that hold one bundle. Without pods, it is the bundle that new ones get.
type trustGroup struct {
	roots []*x509.Certificate
	pods  []*model.Object
}

// SplitTrust reports proxies whose trust anchors have nothing in common with those of others, or of the next to start.
// It sees the meshes whose proxies have their bundle in their environment.
func SplitTrust(inv *cleanup.Inventory, m *cleanup.Mesh) (findings model.Findings) {
	if m.Profile.Identity == nil {
		return nil
	}
	for _, plane := range m.ControlPlanes() {
		groups := trustGroups(inv, m, plane.Namespace)
		var apart []*model.Object
		for i, g := range groups {
			unrelated := func(other trustGroup) bool { return !shareRoot(g.roots, other.roots) }
			if slices.ContainsFunc(groups[:i], unrelated) {
				apart = append(apart, g.pods...)
			}
		}
		if len(apart) == 0 {
			continue
		}
		var refs []model.Ref
		for _, w := range cleanup.Workloads(inv, func(pod *model.Object) bool { return slices.Contains(apart, pod) }) {
			refs = append(refs, w.Ref)
		}
		findings = append(findings, model.Finding{
			Code: model.SplitTrust, Severity: model.Error, Related: refs,
			Object: model.Ref{
				APIVersion: "v1", Kind: "ConfigMap",
				Namespace: plane.Namespace, Name: m.Profile.Identity.AnchorConfigMap,
			},
			Message: "These have no trust anchor in common with the rest of the mesh, so calls between the two fail: " +
				prose.Some(refs, examples) + ".",
		}.Advised("If an upgrade brought an earlier identity back, give the right one again. If the present one is "+
			"right:", "meshctl", "restart", m.Profile.Name))
	}
	return findings
}

// trustGroups returns a control plane's own bundle, and then each that the proxies which it serves hold.
func trustGroups(inv *cleanup.Inventory, m *cleanup.Mesh, home string) (groups []trustGroup) {
	key := model.Key{Type: model.TypeConfigMap, Namespace: home, Name: m.Profile.Identity.AnchorConfigMap}
	if roots := bare(inv.Certificates[key]); len(roots) > 0 {
		groups = append(groups, trustGroup{roots: roots})
	}
	places := map[string]int{}
	for _, w := range cleanup.Workloads(inv, m.Meshed) {
		for _, pod := range w.Pods {
			proxy, _ := m.Proxy(pod)
			if proxy.Anchors == "" || cmp.Or(pod.Labels[m.Profile.Injection.HomeLabel], home) != home {
				continue
			}
			if _, known := places[proxy.Anchors]; !known {
				roots, _ := cert.ParseCertsPEM([]byte(proxy.Anchors))
				places[proxy.Anchors], groups = len(groups), append(groups, trustGroup{roots: roots})
			}
			groups[places[proxy.Anchors]].pods = append(groups[places[proxy.Anchors]].pods, pod)
		}
	}
	return slices.DeleteFunc(groups, func(g trustGroup) bool { return len(g.roots) == 0 })
}

// shareRoot goes by keys, since a root that is renewed with its key is the same root.
func shareRoot(a, b []*x509.Certificate) bool {
	return slices.ContainsFunc(a, func(c *x509.Certificate) bool {
		return slices.ContainsFunc(b, func(other *x509.Certificate) bool {
			return bytes.Equal(c.RawSubjectPublicKeyInfo, other.RawSubjectPublicKeyInfo)
		})
	})
}
