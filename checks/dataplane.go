package checks

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Drift is a workload whose proxies are not what a new pod would get.
type Drift struct {
	*cleanup.Workload
	// Code is MissingProxy, ProxyOutdated or ProxyPinned.
	Code model.Code
	Why  string
	// Version is the one that a restart would bring; Curable is false if a restart would not help.
	Version string
	Curable bool
}

const earlierSettings = "it has the proxy settings from before the upgrade"

// proxySpec is what a control plane gives a new pod.
type proxySpec struct {
	version string
	trust   []string
	since   time.Time
	// otherSettings are the times at which it gave out other settings.
	otherSettings []model.Period
}

// proxySpecOf prefers what a dry run showed to the control plane's version, since values can choose another proxy.
func proxySpecOf(inv *cleanup.Inventory, m *cleanup.Mesh, plane *cleanup.Part) proxySpec {
	var h proxySpec
	if plane.Release != nil {
		h.otherSettings = plane.Release.OtherProxySettings
	}
	if !m.Profile.Injection.OwnVersions {
		h.version = plane.Version
	}
	for _, o := range meshCertificates(inv, m) {
		for _, c := range inv.Certificates[o.Key()] {
			if c.Bundle != "" && o.Namespace == plane.Namespace {
				h.trust = append(h.trust, bundleHashes(c.Bundle)...)
			}
		}
	}
	p, _, _ := probeFor(inv, m, plane, model.ProbeInjection)
	for _, a := range p.Answers {
		if a.Pod != nil && wasInjected(m, a) && m.Pin(inv, a.Pod) == "" {
			h.version = m.ProxyVersion(a.Pod)
			if trust := a.Pod.Annotations[m.Profile.Injection.TrustAnnotation]; trust != "" {
				h.trust = append(h.trust, trust)
			}
		}
	}
	return h
}

// InjectedVersions returns the proxy version that each control plane hands out.
func InjectedVersions(inv *cleanup.Inventory, m *cleanup.Mesh) (versions []string) {
	for _, plane := range m.ControlPlanes() {
		versions = append(versions, proxySpecOf(inv, m, plane).version)
	}
	return versions
}

// Upcoming is how a planned upgrade changes what one control plane hands out. The zero value changes nothing.
type Upcoming struct {
	Plane    *cleanup.Part
	Version  string
	NewTrust bool
	// NewSettings is when the proxies' settings change. Pods from before then lack them.
	NewSettings time.Time
	// LatestSettings takes every control plane's last change for such a time.
	LatestSettings bool
}

// Drifts compares each workload's pods with what the mesh would give them, now or after an upgrade.
func Drifts(inv *cleanup.Inventory, m *cleanup.Mesh, coming Upcoming) []Drift {
	planes := m.ControlPlanes()
	if len(planes) == 0 {
		return nil
	}
	specs := map[*cleanup.Part]proxySpec{}
	for _, plane := range planes {
		h := proxySpecOf(inv, m, plane)
		if plane == coming.Plane {
			h.since = coming.NewSettings
			h.version = cmp.Or(coming.Version, h.version)
			if coming.NewTrust {
				h.trust = []string{"one that no pod has yet"}
			}
		}
		if coming.LatestSettings {
			h.since = lastChange(inv, plane)
		}
		specs[plane] = h
	}
	nodeProxy := m.HasNodeProxy()
	var drifts []Drift
	for _, w := range cleanup.Workloads(inv, func(pod *model.Object) bool {
		return m.Meshed(pod) || m.WantsSidecar(inv, pod) || nodeProxy && m.WantsAmbient(inv, pod)
	}) {
		// A chart gives its own control plane and node agents their proxies; extensions and gateways get theirs by
		// injection.
		if part := m.PartOf(inv, w.Pods[0]); part != nil && part.Role() != model.RoleExtension &&
			part.Role() != model.RoleGateway {
			continue
		}
		drift := Drift{Workload: &cleanup.Workload{Ref: w.Ref, Object: w.Object}}
		plane, injectable := planeFor(inv, m, w.Pods[0])
		for _, pod := range w.Pods {
			if code, why := podDrift(inv, m, pod, specs[plane], injectable); code != "" &&
				(drift.Code == "" || drift.Code == code || code == model.MissingProxy) {
				drift.Code = code
				drift.Why = why
				drift.Pods = append(drift.Pods, pod)
			}
		}
		if drift.Code == "" {
			continue
		}
		drift.Curable = injectable && drift.Code != model.ProxyPinned && m.WantsSidecar(inv, drift.Pods[0])
		if m.Pin(inv, drift.Pods[0]) == "" {
			drift.Version = specs[plane].version
		}
		drifts = append(drifts, drift)
	}
	return drifts
}

// lastChange is when a control plane's release was last deployed or, without one, when its newest pod was made.
func lastChange(inv *cleanup.Inventory, plane *cleanup.Part) (last time.Time) {
	if r := plane.Release; r != nil {
		return r.Records[len(r.Records)-1].Created
	}
	for _, o := range plane.Objects {
		for _, pod := range inv.PodsOf(o.Key()) {
			last = slices.MaxFunc([]time.Time{last, pod.Created}, time.Time.Compare)
		}
	}
	return last
}

// planeFor returns the control plane that would inject a pod's successor or, if none would, the one that the pod had.
func planeFor(inv *cleanup.Inventory, m *cleanup.Mesh, pod *model.Object) (plane *cleanup.Part, injectable bool) {
	if injector, found := m.InjectorOf(inv, pod); found {
		if plane := m.PlaneBehind(inv, injector); plane != nil {
			return plane, true
		}
	}
	planes := m.ControlPlanes()
	return planes[max(0, slices.IndexFunc(planes, func(p *cleanup.Part) bool {
		return p.Revision == m.InjectedBy(pod)
	}))], false
}

func podDrift(
	inv *cleanup.Inventory, m *cleanup.Mesh, pod *model.Object, h proxySpec, injectable bool,
) (model.Code, string) {
	_, sidecar := m.Proxy(pod)
	trust, pin := pod.Annotations[m.Profile.Injection.TrustAnnotation], m.Pin(inv, pod)
	switch {
	case !sidecar && m.WantsSidecar(inv, pod):
		return model.MissingProxy, whyMissing(inv, m, pod, injectable)
	case !sidecar && !m.Meshed(pod) && pod.Pod.Ready:
		return model.MissingProxy, "the node agent has not enrolled it"
	case !sidecar:
	case pin != "":
		return model.ProxyPinned, fmt.Sprintf("%s holds it at %s", m.Profile.Injection.PinAnnotation, pin)
	case !m.RunsVersion(pod, h.version):
		return model.ProxyOutdated, fmt.Sprintf("it runs %s, and new pods get %s", m.ProxyVersion(pod), h.version)
	case trust != "" && len(h.trust) > 0 && !slices.Contains(h.trust, trust):
		return model.ProxyOutdated, "it holds an old trust bundle"
	case !h.since.IsZero() && !pod.Created.After(h.since),
		slices.ContainsFunc(h.otherSettings, func(p model.Period) bool { return p.Includes(pod.Created) }):
		return model.ProxyOutdated, earlierSettings
	}
	return "", ""
}

func whyMissing(inv *cleanup.Inventory, m *cleanup.Mesh, pod *model.Object, injectable bool) string {
	if !injectable {
		return "no injector's selectors match it, as when a label names a revision that does not exist"
	}
	injector, _ := m.InjectorOf(inv, pod)
	for _, p := range inv.Probes {
		if _, leaked, _ := tally(m, p); p.Kind == model.ProbeInjection && leaked > 0 &&
			sameBackend(p.Backend, backendOf(injector)) {
			return "the injector is failing open"
		}
	}
	if pod.Created.Before(injector.Configuration.Created) {
		return "it is older than the injector"
	}
	return "it likely started before the opt-in, or while the injector was failing"
}

// DataPlane reports the drifts.
func DataPlane(m *cleanup.Mesh, drifts []Drift) model.Findings {
	var findings model.Findings
	for _, d := range drifts {
		f := model.Finding{Code: d.Code, Object: d.Ref}.Advised("", "meshctl", "restart", m.Profile.Name)
		pods := prose.Count(len(d.Pods), "pod")
		switch d.Code {
		case model.MissingProxy:
			f.Severity = model.Error
			f.Message = fmt.Sprintf("%s has %s without a proxy: %s.", d.Ref, pods, d.Why)
		case model.ProxyOutdated:
			f.Severity = model.Warning
			f.Message = fmt.Sprintf("%s has %s with an outdated proxy: %s.", d.Ref, pods, d.Why)
		default:
			f.Severity = model.Info
			f.Message = fmt.Sprintf("%s has a pinned proxy: %s.", d.Ref, d.Why)
			f = f.Advised("")
		}
		if why, remedy := d.WhyUnrollable(m, false); why != "" && d.Code != model.ProxyPinned {
			f.Message = f.Message + " meshctl leaves it alone: " + why + "."
			f = advised(f, remedy)
		} else if d.Why == earlierSettings {
			f = f.Advised("", "meshctl", "restart", m.Profile.Name, "--settings")
		} else if !d.Curable && d.Code != model.ProxyPinned {
			f = f.Advised("A restart alone would not give it a current proxy; look at its opt-in.")
		}
		findings = append(findings, f)
	}
	return findings
}

// Unserved reports the workloads whose proxies have no control plane.
func Unserved(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
	// An injector that is reached by URL belongs to a control plane outside the cluster.
	external := slices.ContainsFunc(inv.OfType(model.TypeMutatingWebhooks), func(o *model.Object) bool {
		return slices.ContainsFunc(o.Webhooks, func(w model.Webhook) bool {
			return w.Backend == nil && m.Profile.Injection.Webhooks.Matches(w.Name)
		})
	})
	if external || len(m.ControlPlanes()) > 0 {
		return nil
	}
	var findings model.Findings
	for _, w := range cleanup.MeshedWorkloads(inv, m) {
		findings = append(findings, model.Finding{
			Code: model.MeshedWorkload, Severity: model.Error, Object: w.Ref,
			Message: fmt.Sprintf("%s has proxies of %s, whose control plane is gone.", w.Ref, m.Profile.Title),
		}.Advised("Install it again, or finish its removal:",
			"meshctl", "uninstall", m.Profile.Name, "--workloads", "unmesh"))
	}
	return findings
}
