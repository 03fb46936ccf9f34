package checks

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// wasInjected also accepts a refusal, such as Pod Security's, that names what the injector added.
func wasInjected(m *cleanup.Mesh, a model.Answer) bool {
	if m == nil {
		return false
	}
	if a.Pod != nil {
		_, found := m.Proxy(a.Pod)
		return found
	}
	injection := m.Profile.Injection
	return !strings.Contains(a.Error, "failed calling webhook") && !brokenBy(m, a.Error) &&
		slices.ContainsFunc(slices.Concat(injection.Proxies, injection.InitContainers), func(name string) bool {
			return containsAny(a.Error, `"`+name+`"`, ": "+name, ","+name)
		})
}

var denial = regexp.MustCompile(`admission webhook "([^"]+)" denied the request`)

// brokenBy reports whether the answer to a valid pod proves the mesh's injector broken: it has denied the pod, or made
// of it one that the API server does not accept.
func brokenBy(m *cleanup.Mesh, answer string) bool {
	if m == nil {
		return false
	}
	injection := m.Profile.Injection
	if match := denial.FindStringSubmatch(answer); match != nil {
		return injection.Webhooks.Matches(match[1]) &&
			(injection.ProbeDenials == "" || !injection.ProbeDenials.Matches(answer))
	}
	return strings.HasPrefix(answer, `Pod "`) && strings.Contains(answer, `" is invalid: `)
}

// denied returns how many pods of a probe the injector has broken, and one of the answers.
func denied(m *cleanup.Mesh, p model.Probe) (count int, answer string) {
	for _, a := range p.Answers {
		if brokenBy(m, a.Error) {
			count, answer = count+1, a.Error
		}
	}
	return count, answer
}

func tally(m *cleanup.Mesh, p model.Probe) (injected, leaked int, refusal string) {
	for _, a := range p.Answers {
		switch {
		case wasInjected(m, a):
			injected++
		case a.Error == "":
			leaked++
		default:
			refusal = a.Error
		}
	}
	return injected, leaked, refusal
}

func probeFor(
	inv *cleanup.Inventory, m *cleanup.Mesh, plane *cleanup.Part, kind model.ProbeKind,
) (model.Probe, cleanup.Interceptor, bool) {
	for _, injector := range m.Injectors(inv) {
		for _, p := range inv.Probes {
			if p.Kind == kind && p.Configuration == injector.Configuration.Key() &&
				p.Webhook == injector.Webhook.Name && m.PlaneBehind(inv, injector) == plane {
				return p, injector, true
			}
		}
	}
	return model.Probe{}, cleanup.Interceptor{}, false
}

// handedOver reports whether another revision serves the pods of a control plane that has none.
func handedOver(inv *cleanup.Inventory, m *cleanup.Mesh, plane *cleanup.Part) bool {
	rules := m.Profile.Revisions
	return rules != nil && plane.Revision == rules.Default &&
		slices.ContainsFunc(m.Injectors(inv), func(i cleanup.Interceptor) bool {
			other := m.PlaneBehind(inv, i)
			return i.Configuration.Labels[rules.TagLabel] == rules.Default && other != nil && other != plane
		})
}

// Injection reports whether each control plane was proved to inject, with a note for each proof.
func Injection(inv *cleanup.Inventory, m *cleanup.Mesh) (findings model.Findings, notes []string) {
	if m.Profile.Injection.Webhooks == "" {
		return nil, nil
	}
	for _, plane := range m.ControlPlanes() {
		p, injector, probed := probeFor(inv, m, plane, model.ProbeInjection)
		f := model.Finding{Code: model.Unverified, Severity: model.Info, Object: model.NamespaceRef(plane.Namespace)}
		if !probed && handedOver(inv, m, plane) {
			continue
		} else if !probed {
			f.Message = "Injection by " + plane.Name + " is unverified: no namespace lets a pod ask for its proxy."
			f = f.Advised("Opt a namespace in, then run:", "meshctl", "check", m.Profile.Name)
			if _, unread := inv.Unread(model.TypeMutatingWebhooks, ""); !unread && len(m.Injectors(inv)) == 0 &&
				len(cleanup.Workloads(inv, func(pod *model.Object) bool { return m.WantsSidecar(inv, pod) })) > 0 {
				f.Code = model.WebhookFailsOpen
				f.Severity = model.Error
				f = f.Advised("Put it back:", "meshctl", "upgrade", m.Profile.Name)
				f.Message = plane.Name + " has no injector webhook, so new pods start without a proxy."
			}
			findings = append(findings, f)
			continue
		}
		f.Object = injector.Configuration.Ref
		broken, answer := denied(m, p)
		switch injected, leaked, refusal := tally(m, p); {
		case broken > 0:
			f.Code, f.Severity = model.AdmissionRefused, model.Error
			f.Message = fmt.Sprintf("The injector of %s keeps meshed pods from starting. The answer to %d of %d "+
				"dry-run pods in namespace %s: %s", plane.Name, broken, p.Count, p.Object.Namespace, answer)
			f = f.Advised("Correct the injector's settings, and restart no workload until then.")
		case leaked > 0:
			f.Code, f.Severity = model.WebhookFailsOpen, model.Error
			f.Message = fmt.Sprintf("%d of %d dry-run pods in namespace %s asked for a proxy and were admitted "+
				"without one.", leaked, p.Count, p.Object.Namespace)
			f = f.Advised("Repair the injector, then run:", "meshctl", "restart", m.Profile.Name)
			if injector.Webhook.Backend != nil && len(judge(inv, injector, gather(inv, m, injector))) == 0 {
				f.Message += " Its pods are ready and no fault shows in its certificate, so it answers with an " +
					"error or declines to inject; its log will say which."
			}
		case injected > 0 && !slices.ContainsFunc(p.Answers, func(a model.Answer) bool { return a.Pod != nil }):
			notes = append(notes, fmt.Sprintf("%s injects: admission in namespace %s refuses the dry-run pods for "+
				"the sake of what it adds.", plane.Name, p.Object.Namespace))
			continue
		case injected > 0:
			notes = append(notes,
				fmt.Sprintf("%s injects: %d of %d dry-run pods in namespace %s got a proxy. "+
					"Copies of the injector are only sampled.",
					plane.Name, injected, p.Count, p.Object.Namespace))
			continue
		case injector.Webhook.Backend == nil &&
			strings.Contains(refusal, fmt.Sprintf("failed calling webhook %q", injector.Webhook.Name)):
			f.Code = model.WebhookUnreachable
			f.Severity = model.Error
			f.Message = "The external injector of " + plane.Name + " fails when called: " + refusal
			f = f.Advised("Check its URL and caBundle, and the control plane behind it.")
		default:
			f.Message = "Injection by " + plane.Name + " is unverified, since the dry-run pod was refused: " + refusal
		}
		findings = append(findings, f)
	}
	return findings, notes
}

// Burst reports how each injector bore many pods at once.
func Burst(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
	var findings model.Findings
	for _, plane := range m.ControlPlanes() {
		p, injector, probed := probeFor(inv, m, plane, model.ProbeBurst)
		if !probed {
			continue
		}
		times := make([]time.Duration, len(p.Answers))
		for i, a := range p.Answers {
			times[i] = a.Elapsed.Round(time.Millisecond)
		}
		slices.Sort(times)
		percentile := func(n int) time.Duration { return times[(len(times)*n+99)/100-1] }
		injected, leaked, refusal := tally(m, p)
		limit := time.Duration(injector.Webhook.TimeoutSeconds) * time.Second
		f := model.Finding{Code: model.WebhookOverloaded, Severity: model.Info, Object: injector.Configuration.Ref}
		f.Message = fmt.Sprintf("%s at once: p50 %s, p95 %s, p99 %s, slowest %s, against a timeout of %s. "+
			"%d failed, and %d went through uninjected.",
			prose.Count(p.Count, "dry-run pod"), percentile(50), percentile(95), percentile(99), percentile(100), limit,
			p.Count-injected-leaked, leaked)
		switch broken, _ := denied(m, p); {
		case leaked+broken > 0 || strings.Contains(refusal, "failed calling webhook") || networkFault(refusal) != "":
			f.Severity = model.Error
			f = f.Advised("Give the injector more replicas or CPU.")
		case injected == 0:
			f.Code = model.Unverified
			f.Message = "The burst is unverified, since its pods were refused: " + refusal
		case percentile(99) > limit/2:
			f.Severity = model.Warning
			f = f.Advised("Give the injector more replicas or CPU.")
		}
		findings = append(findings, f)
	}
	return findings
}
