package cleanup

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// Workload is some pods and what made them.
type Workload struct {
	Ref model.Ref
	// Object is the Deployment, Job or bare pod itself; nil if it is gone or was not read.
	Object *model.Object
	Pods   []*model.Object
}

// Workloads groups the running pods that pass the filter by what made them.
func Workloads(inv *Inventory, filter func(pod *model.Object) bool) []*Workload {
	var workloads []*Workload
	byKey := map[model.Key]*Workload{}
	for _, pod := range inv.OfType(model.TypePod) {
		if pod.Pod == nil || pod.Pod.Finished || pod.Terminating() || !filter(pod) {
			continue
		}
		key := model.WorkloadOf(pod)
		w := byKey[key]
		if w == nil {
			w = &Workload{Object: inv.Get(key), Ref: model.Ref{
				APIVersion: inv.Resources[key.Type].APIVersion, Kind: key.Type.Kind(), Namespace: key.Namespace,
				Name: key.Name,
			}}
			byKey[key] = w
			workloads = append(workloads, w)
		}
		w.Pods = append(w.Pods, pod)
	}
	return workloads
}

// PodsOf returns a workload's pods that are neither finished nor ending.
func (inv *Inventory) PodsOf(workload model.Key) (pods []*model.Object) {
	for _, o := range inv.In(workload.Namespace) {
		if o.Pod != nil && !o.Pod.Finished && !o.Terminating() && model.WorkloadOf(o) == workload {
			pods = append(pods, o)
		}
	}
	return pods
}

// CrashingPodOf returns the newest of a workload's pods that crashes, or nil.
func (inv *Inventory) CrashingPodOf(workload *model.Object) (newest *model.Object) {
	if workload.Workload == nil {
		return nil
	}
	for _, pod := range inv.PodsOf(workload.Key()) {
		c, crashes := pod.Pod.Crashing()
		// A kubelet forgets a crash once the container has run for ten minutes.
		recovered := !c.Started.IsZero() && inv.Time.Sub(c.Started) > 10*time.Minute
		if crashes && !recovered && (newest == nil || pod.Created.After(newest.Created)) {
			newest = pod
		}
	}
	return newest
}

// Serving reports whether a workload has a pod that is ready.
func (inv *Inventory) Serving(workload model.Key) bool {
	return slices.ContainsFunc(inv.PodsOf(workload), func(pod *model.Object) bool { return pod.Pod.Ready })
}

// MeshedWorkloads returns the applications that are in the mesh, without the mesh's own pods.
func MeshedWorkloads(inv *Inventory, m *Mesh) []*Workload {
	nodeProxy := m.HasNodeProxy()
	meshed := func(pod *model.Object) bool { return m.Meshed(pod) || nodeProxy && m.WantsAmbient(inv, pod) }
	return slices.DeleteFunc(Workloads(inv, meshed), func(w *Workload) bool {
		return m.PartOf(inv, w.Pods[0]) != nil || inv.garbage(inv.Root(w.Pods[0]))
	})
}

// IsGateway reports whether a workload's pods are the mesh's proxy alone, which carries other workloads' traffic.
func (m *Mesh) IsGateway(inv *Inventory, o *model.Object) bool {
	if o == nil || o.Workload == nil {
		return false
	} else if part := m.PartOf(inv, o); part != nil {
		return part.Role() == model.RoleGateway
	}
	template := o.Workload.Template
	_, proxied := m.Proxy(template)
	return proxied && len(template.Pod.Containers) == 1 ||
		template.Labels["gateway.networking.k8s.io/gateway-name"] != ""
}

// IsGenerated reports whether a workload is made from a Gateway, so that a controller replaces its pods.
func IsGenerated(o *model.Object) bool {
	return o != nil && o.Workload != nil &&
		slices.ContainsFunc(o.Owners, func(owner model.Owner) bool { return owner.Type == quirks.GatewayType })
}

// GeneratedGateways returns those whose proxy a revision of the control plane writes, and keeps at its own version.
func (m *Mesh) GeneratedGateways(inv *Inventory, revision string) []*model.Object {
	return slices.DeleteFunc(inv.OfType(model.TypeDeployment), func(o *model.Object) bool {
		if !IsGenerated(o) {
			return true
		}
		_, proxied := m.Proxy(o.Workload.Template)
		return !proxied || m.InjectedBy(o.Workload.Template) != revision
	})
}

// HasNodeProxy reports whether pods can join the mesh without a sidecar.
func (m *Mesh) HasNodeProxy() bool {
	return slices.ContainsFunc(m.Parts, func(p *Part) bool { return p.Role() == model.RoleNodeProxy && p.Installed() })
}

// HasSidecar reports whether any of the workload's pods has the mesh's proxy container.
func (w *Workload) HasSidecar(m *Mesh) bool {
	return slices.ContainsFunc(w.Pods, func(pod *model.Object) bool {
		_, found := m.Proxy(pod)
		return found
	})
}

// Meshed returns the applications that lose their control plane and do not go themselves.
func (r *Removal) Meshed() []*Workload {
	m := r.Scope.Mesh
	if m == nil || len(r.Scope.Parts)+len(r.Scope.Leftovers) == 0 {
		return nil
	}
	if !r.Scope.servesWorkloads() {
		return nil
	}
	workloads := MeshedWorkloads(r.inv, m)
	switch role := r.Scope.role(); {
	case role == model.RoleNodeProxy:
		workloads = slices.DeleteFunc(workloads, func(w *Workload) bool { return w.HasSidecar(m) })
	case r.Scope.Partial:
		workloads = Workloads(r.inv, func(pod *model.Object) bool { return m.Meshed(pod) && r.servesPod(pod) })
	case role == model.RoleControlPlane:
		// Extensions and gateways stay, and have proxies like any application.
		workloads = append(workloads, Workloads(r.inv, func(pod *model.Object) bool {
			part := m.PartOf(r.inv, pod)
			return m.Meshed(pod) && part != nil &&
				(part.Role() == model.RoleExtension || part.Role() == model.RoleGateway)
		})...)
	}
	return slices.DeleteFunc(workloads, func(w *Workload) bool { return r.goes[w.Pods[0]] })
}

// servesPod reports whether one of the departing control planes gave the pod its proxy. Unknown counts as yes.
func (r *Removal) servesPod(pod *model.Object) bool {
	m := r.Scope.Mesh
	if part := m.PartOf(r.inv, pod); part != nil && part.Role() == model.RoleControlPlane {
		return false
	}
	if _, sidecar := m.Proxy(pod); !sidecar && m.HasNodeProxy() {
		// It talks to no control plane but through its node's proxy.
		return slices.ContainsFunc(m.Parts, func(p *Part) bool {
			return p.Role() == model.RoleNodeProxy && slices.ContainsFunc(p.Objects, func(o *model.Object) bool {
				return o.Workload != nil && slices.ContainsFunc(r.inv.PodsOf(o.Key()), r.servesProxyOf)
			})
		})
	}
	return r.servesProxyOf(pod)
}

func (r *Removal) servesProxyOf(pod *model.Object) bool {
	m := r.Scope.Mesh
	if m.Profile.Revisions != nil {
		return slices.ContainsFunc(r.Scope.Parts, func(p *Part) bool { return p.Revision == m.InjectedBy(pod) })
	}
	home, labelled := pod.Labels[m.Profile.Injection.HomeLabel]
	return !labelled || slices.ContainsFunc(r.Scope.Parts, func(p *Part) bool { return p.Namespace == home })
}

// Proxy returns a pod's sidecar, native or not.
func (m *Mesh) Proxy(pod *model.Object) (model.Container, bool) {
	injection := &m.Profile.Injection
	proxy, found := pod.Pod.Container(injection.Proxies)
	if !found || injection.ProxyLabel != "" && pod.Labels[injection.ProxyLabel] == "" ||
		injection.ProxyVariable != "" && !proxy.HasVariable(injection.ProxyVariable) {
		return model.Container{}, false
	}
	return proxy, true
}

// Meshed reports whether a pod has a sidecar or is enrolled without one.
func (m *Mesh) Meshed(pod *model.Object) bool {
	_, sidecar := m.Proxy(pod)
	ambient := m.Profile.Injection.Ambient
	return sidecar || ambient != nil && ambient.Enrolled.Matches(pod)
}

// InjectedBy returns the revision that gave a pod its proxy.
func (m *Mesh) InjectedBy(pod *model.Object) string {
	revisions := m.Profile.Revisions
	if revisions == nil {
		return ""
	}
	for _, annotation := range revisions.PodAnnotations {
		var status struct {
			Revision string `json:"revision"`
		}
		value := pod.Annotations[annotation]
		if json.Unmarshal([]byte(value), &status) == nil {
			value = status.Revision
		}
		if value != "" {
			return value
		}
	}
	return cmp.Or(pod.Labels[revisions.Label], revisions.Default)
}

// WhyUnrollable says why replacing a workload's pods is beyond a change of its template, and what to do instead.
func (w *Workload) WhyUnrollable(m *Mesh, leaving bool) (why string, remedy model.Advice) {
	switch t := w.Ref.Type(); {
	case t == model.TypePod:
		return "no controller would recreate this pod", model.Advice{Text: "Recreate the pod yourself."}
	case t == model.TypeJob:
		return "a running Job cannot be restarted", model.Advice{Text: "Let the Job finish, or delete it."}
	case w.Ref.Kind == "Rollout":
		return "Argo Rollouts replaces its pods", model.Advice{
			Text: "Restart it:", Command: []string{
				"kubectl", "argo", "rollouts", "restart", w.Ref.Name, "-n", w.Ref.Namespace,
			},
		}
	case w.Object == nil || w.Object.Workload == nil:
		return "meshctl cannot roll a " + w.Ref.Kind, model.Advice{Text: "Restart it with its own tool."}
	case w.Object.Workload.Frozen != "":
		return w.Object.Workload.Frozen, model.Advice{Text: "Let it roll again, or replace its pods yourself."}
	}
	if IsGenerated(w.Object) && !leaving {
		return "its control plane replaces its pods", model.Advice{
			Text: "If it stays behind, look at its Gateway's status, and at the revision that this names.",
		}
	}
	// A restart does renew a proxy that the template only asks the injector for.
	if proxy, written := m.Proxy(w.Object.Workload.Template); written &&
		(leaving || !quirks.AsksForProxy(proxy.Image)) {
		return "the proxy is written into its manifest", model.Advice{
			Text: "Change or delete the manifest, or the object that generates it.",
		}
	}
	return "", model.Advice{}
}

// MarksOn returns the keys of the marks that the object carries.
func MarksOn(marks model.Marks, o *model.Object) (labels, annotations []string) {
	present := func(patterns map[string]model.Pattern, values map[string]string) (keys []string) {
		for key, pattern := range patterns {
			if value, ok := values[key]; ok && pattern.Matches(value) {
				keys = append(keys, key)
			}
		}
		slices.Sort(keys)
		return keys
	}
	return present(marks.Labels, o.Labels), present(marks.Annotations, o.Annotations)
}
