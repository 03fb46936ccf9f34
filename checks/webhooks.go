package checks

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/util/cert"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// evidence is what the probes showed about one webhook.
type evidence struct {
	// failure is the API server's own account of a failed call.
	failure string
	// proved is set if a call got through, and leaked if a call that should have left a mark did not.
	proved, leaked bool
	// unreachable describes a connection that timed out or was refused; reached is set if one was made.
	unreachable string
	reached     bool
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

func networkFault(text string) string {
	switch {
	case containsAny(text, "deadline exceeded", "i/o timeout", "Client.Timeout", "handshake timeout"):
		return "timed out"
	case containsAny(text, "connection refused", "no route to host", "network is unreachable", "No agent available"):
		return "are refused"
	}
	return ""
}

func gather(inv *cleanup.Inventory, m *cleanup.Mesh, hook cleanup.Interceptor) evidence {
	var e evidence
	blame := fmt.Sprintf("failed calling webhook %q: ", hook.Webhook.Name)
	for _, p := range inv.Probes {
		own := p.Configuration == hook.Configuration.Key() && p.Webhook == hook.Webhook.Name
		for _, a := range p.Answers {
			// Revisions of one mesh share webhook names, so an error must name the Service too, if it names any.
			_, cause, blamed := strings.Cut(a.Error, blame)
			b := hook.Webhook.Backend
			switch {
			case p.Kind == model.ProbeReach:
				if sameBackend(p.Backend, *b) && !a.Forbidden {
					e.unreachable = networkFault(a.Error)
					if a.TimedOut {
						e.unreachable = "timed out"
					}
					e.reached = e.unreachable == ""
				}
			case blamed && (own || strings.Contains(cause, "//"+b.Name+"."+b.Namespace+".svc")):
				e.failure = cause
			case !own || p.Kind == model.ProbeBurst || p.Kind == model.ProbeStart:
			case p.Kind == model.ProbeInjection:
				injected := wasInjected(m, a)
				e.proved = e.proved || injected || brokenBy(m, a.Error)
				e.leaked = e.leaked || !injected && a.Error == ""
				if !injected && a.Error == "" && a.Elapsed.Seconds() >= float64(hook.Webhook.TimeoutSeconds) &&
					e.unreachable == "" {
					e.unreachable = "timed out"
				}
			case a.Error == "" && !hook.Webhook.Conditional,
				strings.Contains(a.Error, fmt.Sprintf("%q denied", hook.Webhook.Name)):
				e.proved = true
			}
		}
	}
	return e
}

// Webhooks reports each webhook that fails, and tells the causes apart. The mesh may be nil.
func Webhooks(inv *cleanup.Inventory, m *cleanup.Mesh, hooks []cleanup.Interceptor) model.Findings {
	var findings model.Findings
	// Entries that share a configuration and a backend fail as one.
	var groups [][]cleanup.Interceptor
	for _, hook := range inCluster(hooks) {
		i := slices.IndexFunc(groups, func(g []cleanup.Interceptor) bool {
			return g[0].Configuration == hook.Configuration && sameBackend(*g[0].Webhook.Backend, *hook.Webhook.Backend)
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], hook)
	}
	for _, group := range groups {
		hook, e := group[0], gather(inv, m, group[0])
		for _, other := range group[1:] {
			if more := gather(inv, m, other); e.failure == "" && !e.leaked &&
				(more.failure != "" || more.leaked || more.proved && !e.proved) {
				hook, e = other, more
			}
		}
		judged := judge(inv, hook, e)
		if !judged.Has(model.Error, model.Warning) {
			if stray := strayBundle(inv, m, group); stray != nil {
				judged = stray
			}
		}
		findings = append(findings, judged...)
	}
	return findings
}

// strayBundle judges the entries that no safe request reaches, such as those for a label that no namespace has yet.
// One is wrong if its caBundle shares no authority with that of an entry which has reached the same backend.
func strayBundle(inv *cleanup.Inventory, m *cleanup.Mesh, group []cleanup.Interceptor) model.Findings {
	for _, working := range Hooks(inv) {
		if !sameBackend(backendOf(working), backendOf(group[0])) || !gather(inv, m, working).proved {
			continue
		}
		trusted, _ := cert.ParseCertsPEM(working.Webhook.Backend.CABundle)
		for _, hook := range group {
			roots, _ := cert.ParseCertsPEM(hook.Webhook.Backend.CABundle)
			if len(trusted) == 0 || shareRoot(roots, trusted) || gather(inv, m, hook).proved {
				continue
			}
			return model.Findings{model.Finding{
				Code: model.WebhookCertificate, Severity: model.Error, Object: hook.Configuration.Ref,
				Message: fmt.Sprintf("Webhook %s in %s: its caBundle has no authority in common with that of %s "+
					"in %s, which reaches the same pods.",
					hook.Webhook.Name, hook.Configuration.Ref, working.Webhook.Name,
					working.Configuration.Ref),
			}.Advised("Give it the same caBundle.")}
		}
	}
	return nil
}

func judge(inv *cleanup.Inventory, hook cleanup.Interceptor, e evidence) model.Findings {
	b := *hook.Webhook.Backend
	if inv.StateOf(b).Down() {
		f := DeadWebhook(inv, hook, model.Error)
		if f.Code == model.OrphanedWebhook && !hook.Webhook.FailClosed && !e.leaked {
			f.Severity = model.Warning
		}
		return model.Findings{f}
	}
	f := model.Finding{Severity: model.Error, Object: hook.Configuration.Ref}
	subject := fmt.Sprintf("Webhook %s in %s", hook.Webhook.Name, hook.Configuration.Ref)
	working := e.proved && !e.leaked && e.failure == ""
	if fault := networkFault(e.failure); fault != "" || e.failure == "" && !working && e.unreachable != "" {
		if fault == "" {
			fault = e.unreachable
		}
		f.Code = model.WebhookUnreachable
		f = f.Advised(firewallRemedy(inv, b))
		f.Message = fmt.Sprintf("%s has ready pods, but the API server's calls to their port %s %s.",
			subject, inv.TargetPort(b), fault)
		return model.Findings{f}
	}
	rejected := containsAny(e.failure, "x509:", "tls:", "root certificates")
	if problem, remedy := certificateProblem(inv, hook, rejected || e.leaked); problem != "" {
		f.Code = model.WebhookCertificate
		f.Message = subject + ": " + problem
		f = advised(f, remedy)
		if working {
			f.Severity = model.Warning
			f.Message += " Calls work for now, and will fail once the pods restart."
		}
		return model.Findings{f}
	}
	switch {
	case rejected:
		f.Code = model.WebhookCertificate
		f.Message = subject + ": the API server rejects its certificate: " + e.failure
		f = f.Advised("Issue the serving certificate and the caBundle together, then restart the pods behind " +
			b.Key().String() + ".")
	case e.failure != "":
		f.Code = model.WebhookUnreachable
		f.Message = subject + " fails when called: " + e.failure
		f = f.Advised("Read the log of the pods behind " + b.Key().String() + ".")
	case e.proved || e.leaked:
		return nil
	case e.reached:
		f.Code = model.Unverified
		f.Severity = model.Info
		f.Message = subject + " is reachable. Its answer is unverified: no safe request would show a failure."
	default:
		f.Code = model.Unverified
		f.Severity = model.Info
		f.Message = subject + " is unverified: these credentials may not probe it."
	}
	return model.Findings{f}
}

// APIServices reports the aggregated APIs that fail.
func APIServices(inv *cleanup.Inventory) model.Findings {
	var findings model.Findings
	for _, api := range inv.BrokenAPIs() {
		findings = append(findings, BrokenAPI(inv, api, model.Error))
	}
	return findings
}
