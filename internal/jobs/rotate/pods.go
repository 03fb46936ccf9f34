package rotate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// isSigner reports whether a pod is the control plane's, and whether it signs.
func isSigner(inv *cleanup.Inventory, m *cleanup.Mesh, pod *model.Object) (plane, signer bool) {
	part := m.PartOf(inv, pod)
	plane = part != nil && part.Role() == model.RoleControlPlane && inv.Root(pod).Type() != model.TypeCronJob &&
		inv.Root(pod).Type() != model.TypeJob
	return plane, plane && m.Profile.Rotation.Signers.Matches(model.WorkloadOf(pod).Name)
}

// Reloads reports whether a pod is restarted along with the stage's writes. The others come after it.
func (j Job) Reloads(inv *cleanup.Inventory, m *cleanup.Mesh, pod *model.Object) bool {
	plane, signer := isSigner(inv, m, pod)
	return signer || plane && (j.Stage != SwitchIssuer || j.Short)
}

// RestartsProxies reports whether each stage replaces every pod that has a proxy.
func (j Job) RestartsProxies() bool { return j.What == Anchor || j.Lapsed }

// Dormant returns the workloads that have no pod now, and whose next one would get anchors from its own manifest that
// will not do for the present stage.
func (j Job) Dormant(inv *cleanup.Inventory, m *cleanup.Mesh) []*model.Object {
	all := inv.OfType(model.TypeDeployment, model.TypeStatefulSet, model.TypeDaemonSet, model.TypeCronJob)
	return slices.DeleteFunc(all, func(o *model.Object) bool {
		proxy, _ := m.Proxy(o.Workload.Template)
		return j.What != Anchor || proxy.Anchors == "" || j.Accepts(proxy.Anchors) || m.PartOf(inv, o) != nil ||
			len(inv.PodsOf(o.Key())) > 0
	})
}

// spelledOut says why no restart helps a workload that has the anchors in its manifest, and what does.
func spelledOut() (string, model.Advice) {
	return "its manifest spells out the trust anchors", model.Advice{Text: "Inject it again, and apply the result."}
}

// Stale returns the test for a pod that holds the present stage's gate. The stage was written at since, and the live
// bundle has the given text. A pod's certificate cannot be seen, nor the bundle of some meshes, so its age counts then.
func (j Job) Stale(inv *cleanup.Inventory, m *cleanup.Mesh, since time.Time, bundle string) func(*model.Object) bool {
	accepted := map[string]bool{}
	return func(pod *model.Object) bool {
		proxy, meshed := m.Proxy(pod)
		if !meshed || !j.RestartsProxies() || j.Reloads(inv, m, pod) {
			return false
		}
		older, hash := !pod.Created.After(since), pod.Annotations[m.Profile.Injection.TrustAnnotation]
		if _, judged := accepted[proxy.Anchors]; !judged {
			accepted[proxy.Anchors] = j.Accepts(proxy.Anchors)
		}
		switch {
		case j.Stage == SwitchIssuer:
			return older || proxy.Anchors != "" && !accepted[proxy.Anchors]
		case proxy.Anchors != "":
			return !accepted[proxy.Anchors]
		}
		return older && (hash == "" || !j.Accepts(bundle) || !identity.HasHash(bundle, hash))
	}
}

// Copies returns the objects from which the new pods of some workloads would read the anchors.
func Copies(inv *cleanup.Inventory, rules *model.Rotation, workloads []*cleanup.Workload) (copies []*model.Object) {
	for _, w := range workloads {
		for _, name := range append([]string{rules.Published}, w.Pods[0].Pod.ConfigMaps...) {
			o := inv.Get(model.Key{Type: model.TypeConfigMap, Namespace: w.Ref.Namespace, Name: name})
			if o != nil && (name == rules.Published || rules.Republished.Any(o)) && !slices.Contains(copies, o) {
				copies = append(copies, o)
			}
		}
	}
	for _, o := range inv.In("") {
		if len(workloads) > 0 && rules.Republished.Any(o) {
			copies = append(copies, o)
		}
	}
	return copies
}

// Distrustful names the workloads whose own bundle would not accept an issuer.
func Distrustful(inv *cleanup.Inventory, m *cleanup.Mesh, issuer string) (refs []model.Ref) {
	chain := identity.Parse(issuer)
	for _, w := range cleanup.Workloads(inv, func(pod *model.Object) bool {
		proxy, _ := m.Proxy(pod)
		return proxy.Anchors != "" && len(chain) > 0 && !checks.SignedBy(chain, identity.Parse(proxy.Anchors))
	}) {
		refs = append(refs, w.Ref)
	}
	return refs
}

// WhyUnrollable says why a restart would not give a workload's proxies the mesh's identity, and what to do instead.
func WhyUnrollable(inv *cleanup.Inventory, m *cleanup.Mesh, w *cleanup.Workload) (string, model.Advice) {
	why, advice := w.WhyUnrollable(m, false)
	if w.Object == nil || w.Object.Workload == nil || w.Object.Workload.Frozen != "" || w.Ref.Type() == model.TypeJob {
		return why, advice
	}
	template := w.Object.Workload.Template
	switch proxy, written := m.Proxy(template); {
	case written && proxy.Anchors != "":
		return spelledOut()
	case !written && !m.WantsSidecar(inv, template):
		return "it no longer opts in, so a restart would take it out of the mesh", model.Advice{
			Text: "Opt it in again, or restart it yourself.",
		}
	}
	return "", model.Advice{}
}

// Census counts a mesh's pods by the bundle that they trust, where they show it.
func Census(inv *cleanup.Inventory, m *cleanup.Mesh) (notes []string) {
	if m.Profile.Rotation == nil || m.Profile.Rotation.Refusal != "" {
		return nil
	}
	counts, names := map[string]int{}, map[string]string{}
	for _, w := range cleanup.Workloads(inv, m.Meshed) {
		for _, pod := range w.Pods {
			proxy, _ := m.Proxy(pod)
			shown := cmp.Or(proxy.Anchors, pod.Annotations[m.Profile.Injection.TrustAnnotation])
			if _, known := names[shown]; !known {
				names[shown] = bundleName(inv, shown)
			}
			counts[names[shown]]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		notes = append(notes, fmt.Sprintf("Trust in %s: %s with %s.", m.Profile.Name, prose.Count(counts[name], "pod"),
			name))
	}
	return notes
}

// bundleName words what a pod shows of its bundle: the text, a hash, or nothing.
func bundleName(inv *cleanup.Inventory, shown string) string {
	if name := Describe(shown); name != "" {
		return name
	} else if shown == "" {
		return "a bundle that is read from the control plane, which the API does not show"
	}
	for _, held := range inv.Certificates {
		if len(held) > 0 && identity.HasHash(held[0].Bundle, shown) {
			return Describe(held[0].Bundle)
		}
	}
	return fmt.Sprintf("an earlier bundle, of hash %.8s", shown)
}
