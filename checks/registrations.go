package checks

import (
	"fmt"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// BrokenAPI explains an APIService that fails discovery. It is an orphan only if its Service is gone.
func BrokenAPI(inv *cleanup.Inventory, o *model.Object, severity model.Severity) model.Finding {
	b := *o.APIService.Backend
	f := model.Finding{Code: model.UnavailableAPIService, Severity: severity, Object: o.Ref}
	const effect = " No namespace can finish deleting while it fails."
	switch state := inv.StateOf(b); {
	case state == cleanup.BackendMissing && !cleanup.BeingInstalled(inv, o, b):
		f.Code = model.OrphanedAPIService
		f = f.Advised("", "meshctl", "cleanup")
		f.Message = fmt.Sprintf("%s names %s, which no longer exists.%s%s", o.Ref, b.Key(), effect, belongsTo(inv, o))
	case state.Down():
		why, remedy := whyDown(inv, b)
		f.Message = fmt.Sprintf("%s is unavailable: %s.%s", o.Ref, why, effect)
		f = advised(f, remedy)
	default:
		f.Message = fmt.Sprintf("%s is unavailable (%s): its pods are ready, but the API server cannot reach them "+
			"on port %s, or rejects their answer.%s",
			o.Ref, o.APIService.Reason, inv.TargetPort(b), effect)
		f = f.Advised(firewallRemedy(inv, b)+" Details:", kubectl("describe", o.Ref)...)
	}
	return f
}

func firewallRemedy(inv *cleanup.Inventory, b model.Backend) string {
	return fmt.Sprintf("Allow TCP port %s from the API server to the pods of %s, in firewalls and network policies.",
		inv.TargetPort(b), b.Key())
}

func belongsTo(inv *cleanup.Inventory, o *model.Object) string {
	if release := inv.ReleaseOf(o); release != nil {
		return " It belongs to Helm release " + release.Path() + "."
	}
	if name := o.Annotations[model.ReleaseNameAnnotation]; name != "" {
		return " It belonged to Helm release " + o.Annotations[model.ReleaseNamespaceAnnotation] + "/" + name +
			", whose record is gone."
	}
	return ""
}

// whyDown explains a backend that cannot answer.
func whyDown(inv *cleanup.Inventory, b model.Backend) (why string, remedy model.Advice) {
	service := model.Ref{APIVersion: "v1", Kind: "Service", Namespace: b.Namespace, Name: b.Name}
	switch pods := inv.PodsBehind(b); {
	case inv.StateOf(b) == cleanup.BackendMissing:
		return service.String() + " does not exist",
			advice("Restore the Service, or wait for the install that creates it.")
	case inv.StateOf(b) == cleanup.BackendNoPort:
		return fmt.Sprintf("%s has no port %d", service, b.Port), advice("", kubectl("edit", service)...)
	case len(pods) == 0:
		return service.String() + " has no pods, so it is not ready",
			advice("Start the workload behind it:", kubectl("describe", service)...)
	default:
		return fmt.Sprintf("the pods of %s are not ready (%s)", service, whyNotReady(inv, pods[0])),
			advice("", kubectl("describe", pods[0].Ref)...)
	}
}

// DeadWebhook explains a webhook whose backend is down. The call, if any, is one that it refuses.
func DeadWebhook(inv *cleanup.Inventory, hook cleanup.Interceptor, severity model.Severity) model.Finding {
	b := *hook.Webhook.Backend
	f := model.Finding{Code: model.WebhookNoEndpoints, Severity: severity, Object: hook.Configuration.Ref}
	why, remedy := whyDown(inv, b)
	if inv.StateOf(b) == cleanup.BackendMissing && !cleanup.BeingInstalled(inv, hook.Configuration, b) {
		f.Code = model.OrphanedWebhook
		remedy = advice("", "meshctl", "cleanup")
	}
	effect := "It fails open, so the writes that it matches go through unchecked."
	switch call := hook.Call; {
	case call.Object != nil:
		effect = fmt.Sprintf("It would refuse to %s %s.", strings.ToLower(string(call.Operation)), call.Object.Ref)
	case hook.Webhook.FailClosed:
		effect = "It refuses every write that it matches."
	}
	f.Message = fmt.Sprintf("Webhook %s in %s cannot be called: %s. %s%s",
		hook.Webhook.Name, hook.Configuration.Ref, why, effect, belongsTo(inv, hook.Configuration))
	f = advised(f, remedy)
	return f
}

// Refusers blocks a plan whose writes a failing webhook would refuse.
func Refusers(inv *cleanup.Inventory, refusers []cleanup.Interceptor) model.Findings {
	var findings model.Findings
	for _, hook := range refusers {
		// Match conditions may exempt the call, and only the API server evaluates them.
		findings = append(findings, DeadWebhook(inv, hook, blockUnless(hook.Webhook.Conditional)))
	}
	return findings
}

// DeadConversion explains a CRD whose conversion webhook is down.
// One whose Service is gone can be bypassed with consent.
func DeadConversion(
	inv *cleanup.Inventory, dead cleanup.DeadConversion, severity model.Severity, canBypass bool,
) model.Finding {
	why, remedy := whyDown(inv, *dead.CRD.CRD.Conversion)
	f := model.Finding{
		Code: model.DeadConversionWebhook, Severity: severity, Object: dead.CRD.Ref,
		Message: fmt.Sprintf("The instances of CRD %s cannot be converted, so they cannot be deleted: %s.",
			dead.CRD.Name, why),
	}.Advised(strings.TrimSpace("Restore the conversion webhook: "+remedy.Text), remedy.Command...)
	if dead.State != cleanup.BackendMissing {
		return f
	}
	f = f.Advised("Restore the conversion webhook by reinstalling what served it.")
	if !canBypass {
		return f
	}
	f.Message += " Turning conversion off affects this CRD in every namespace: " +
		"a write to any instance meanwhile can lose fields."
	return offer(f, model.Allow(model.DeadConversionWebhook,
		"back up all instances, and turn conversion off until the deletion is done"))
}
