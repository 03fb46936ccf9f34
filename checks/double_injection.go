package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// DoubleInjection reports the namespaces in which two injectors, or two meshes, claim the same pods.
// coming are webhook configurations that take the place of the live ones of their names.
func DoubleInjection(
	inv *cleanup.Inventory, meshes []*cleanup.Mesh, severity model.Severity, coming ...*model.Object,
) model.Findings {
	configurations := slices.Clone(coming)
	for _, live := range inv.OfType(model.TypeMutatingWebhooks) {
		if !slices.ContainsFunc(coming, func(o *model.Object) bool { return o.Name == live.Name }) {
			configurations = append(configurations, live)
		}
	}
	injectors := injectorsByMesh(meshes, configurations)
	if len(injectors) < 2 {
		return nil
	}
	var pods []*model.Object
	for _, ns := range inv.OfType(model.TypeNamespace) {
		pods = append(pods, &model.Object{
			Ref: model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: ns.Name}, Pod: &model.Pod{},
		})
	}
	for _, o := range inv.OfType(model.TypeDeployment, model.TypeStatefulSet, model.TypeDaemonSet, model.TypeCronJob) {
		pods = append(pods, o.Workload.Template)
	}
	var findings model.Findings
	reported := map[string]bool{}
	for _, pod := range pods {
		claims := claimsOn(inv, pod, injectors)
		if len(claims) < 2 || reported[pod.Namespace] {
			continue
		}
		reported[pod.Namespace] = true
		findings = append(findings, offer(model.Finding{
			Code: model.DoubleInjection, Severity: severity, Object: model.NamespaceRef(pod.Namespace),
			Message: fmt.Sprintf("%s in namespace %s are claimed by %s.", strings.TrimSuffix("Pods of "+pod.Name,
				" of "), pod.Namespace, strings.Join(claims, " and by ")),
		}.Advised("Leave them one opt-in, or remove one of the injectors."), model.Allow(model.DoubleInjection,
			"go on regardless")))
	}
	return findings
}

// meshInjector is the entries through which one configuration injects a mesh's proxy.
type meshInjector struct {
	mesh          *cleanup.Mesh
	configuration string
	webhooks      []model.Webhook
}

func injectorsByMesh(meshes []*cleanup.Mesh, configurations []*model.Object) (injectors []meshInjector) {
	slices.SortFunc(configurations, model.CompareObjects)
	for _, m := range meshes {
		for _, o := range configurations {
			own := slices.DeleteFunc(slices.Clone(o.Webhooks), func(w model.Webhook) bool {
				return !m.Profile.Injection.Webhooks.Matches(w.Name)
			})
			if len(own) > 0 {
				injectors = append(injectors, meshInjector{m, o.Name, own})
			}
		}
	}
	return injectors
}

func claimsOn(inv *cleanup.Inventory, pod *model.Object, injectors []meshInjector) (claims []string) {
	for _, injector := range injectors {
		m := injector.mesh
		ambient := m.Profile.Title + "'s node proxy"
		switch {
		case m.WantsSidecar(inv, pod):
			if slices.ContainsFunc(injector.webhooks, func(w model.Webhook) bool {
				return inv.Intercepts(w, cleanup.Call{Operation: "CREATE", Object: pod})
			}) {
				claims = append(claims, m.Profile.Title+"'s injector "+injector.configuration)
			}
		case m.HasNodeProxy() && m.WantsAmbient(inv, pod) && !slices.Contains(claims, ambient):
			claims = append(claims, ambient)
		}
	}
	return claims
}
