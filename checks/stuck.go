package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Force is the operator's consent to the stronger repairs.
type Force struct {
	Finalizers []string `json:"finalizers,omitempty"`
	Pods       bool     `json:"pods,omitempty"`
}

// Finalizers explains what holds each object, and blocks where nothing is going to let go.
func Finalizers(holds []cleanup.Hold, force Force) model.Findings {
	var findings model.Findings
	for _, h := range holds {
		f := model.Finding{Code: model.StuckFinalizer, Object: h.Objects[0].Ref, Related: refs(h.Objects)}
		f.Message = fmt.Sprintf("Finalizer %s holds %s.", h.Finalizer, prose.Some(refs(h.Objects), examples))
		switch {
		case h.Builtin:
			if !h.Overdue || len(h.WaitsOn) == 0 {
				continue
			}
			f.Severity = model.Info
			f.Message += " Kubernetes releases it once these are gone: " + prose.Some(refs(h.WaitsOn), examples) + "."
		case slices.Contains(force.Finalizers, h.Finalizer):
			f.Severity = model.Warning
			f.Message = f.Message + " It will be removed. " + leak(h.Finalizer)
		case h.Stuck():
			f.Severity = model.Blocker
			f.Message = f.Message + " " + controllerState(h) + " " + leak(h.Finalizer)
			f = f.Advised("Start its controller, so that it can clean up.")
			f = offer(f, choice("back the objects up and remove this finalizer alone",
				"--remove-finalizer", h.Finalizer))
		case h.Overdue:
			f.Severity = model.Warning
			f.Message = f.Message + " " + controllerState(h) + " " + leak(h.Finalizer)
			f = f.Advised("If it does not let go, read its log:", kubectl("logs", *h.Controller)...).
				Offering(choice("back the objects up and remove this finalizer alone",
					"--remove-finalizer", h.Finalizer))
		case h.Running:
			continue
		default:
			f.Severity = model.Info
			f.Message = f.Message + " The deletion waits for it. " + controllerState(h)
		}
		findings = append(findings, f)
	}
	return findings
}

func controllerState(h cleanup.Hold) string {
	switch {
	case h.Controller == nil:
		return "No running controller was found for it."
	case h.Running:
		return fmt.Sprintf("Its controller appears to be %s, which is running.", h.Controller)
	}
	return fmt.Sprintf("Its controller appears to be %s, which is not running.", h.Controller)
}

func leak(finalizer string) string {
	for _, word := range []string{"load-balancer", "loadbalancer", "k8s.aws", "gke.io", "ingress"} {
		if strings.Contains(finalizer, word) {
			return "Removing it may leak a cloud load balancer, which goes on being billed."
		}
	}
	return "Removing it skips the controller's clean-up, so whatever that manages outside the object may leak."
}

// Pods tells a dead node from a failing network plugin and from a grace period that is still running.
func Pods(inv *cleanup.Inventory, pods []cleanup.LingeringPod, force Force) model.Findings {
	var findings model.Findings
	for _, p := range pods {
		node := p.Pod.Pod.Node
		f := model.Finding{Code: model.StuckPod, Severity: model.Blocker, Object: p.Pod.Ref}
		switch p.Fault {
		case cleanup.PodOnDeadNode:
			f.Severity = blockUnless(force.Pods)
			f.Message = fmt.Sprintf("%s is on node %s, which is not ready or is gone, so no kubelet confirms its "+
				"end. If the node is only cut off, the pod still runs there.", p.Pod.Ref, node)
			f = f.Advised("Bring the node back, or make sure that it is off.")
			f = offer(f, choice("delete pods on dead nodes without confirmation", "--force-pods"))
		case cleanup.PodNetworkFails:
			f.Message = fmt.Sprintf("%s cannot be stopped on node %s, which is ready; "+
				"its network plugin (CNI) or runtime fails: %s", p.Pod.Ref, node, p.Evidence)
			f = f.Advised("Reinstall the plugin, or remove it from /etc/cni/net.d on that node. " +
				"Forcing the pod would leave its sandbox running.")
		case cleanup.PodInGrace:
			f.Severity = model.Info
			f.Message = fmt.Sprintf("%s is shutting down; its grace period runs for another %s.",
				p.Pod.Ref, prose.Age(p.Pod.Deleted.Sub(inv.Time)))
		case cleanup.PodOverdue:
			f.Message = fmt.Sprintf("%s is %s past its grace period on node %s, which is ready.",
				p.Pod.Ref, prose.Age(inv.Time.Sub(p.Pod.Deleted)), node)
			f = f.Advised("Read the kubelet's log on that node, and the pod's events:",
				kubectl("describe", p.Pod.Ref)...)
		}
		findings = append(findings, f)
	}
	return findings
}

// Stranded reports objects that outlived their namespace.
func Stranded(namespace string, objects []*model.Object, severity model.Severity) model.Findings {
	findings := make(model.Findings, len(objects))
	for i, o := range objects {
		findings[i] = model.Finding{
			Code: model.StrandedObject, Severity: severity, Object: o.Ref,
			Message: fmt.Sprintf("%s is stranded: its namespace is gone, and it would reappear in a new one "+
				"of that name.", o.Ref),
		}.Advised("", "meshctl", "repair-namespace", namespace)
	}
	return findings
}

// OlderThanNamespace reports the objects that an earlier namespace of the same name has stranded.
func OlderThanNamespace(inv *cleanup.Inventory, ns *model.Object) model.Findings {
	var findings model.Findings
	for _, o := range inv.In(ns.Name) {
		if o.Terminating() && o.Deleted.Before(ns.Created) {
			findings = append(findings, model.Finding{
				Code: model.StrandedObject, Severity: model.Warning, Object: o.Ref,
				Message: fmt.Sprintf("%s was being deleted before this namespace was created; "+
					"an earlier namespace stranded it. It is held by %s.", o.Ref, strings.Join(o.Finalizers, ", ")),
			}.Advised("Start the finalizer's controller, or remove the finalizer:", kubectl("edit", o.Ref)...))
		}
	}
	return findings
}

// whyNotReady explains a pod from its status and events.
func whyNotReady(inv *cleanup.Inventory, pod *model.Object) string {
	if pod.Pod.Unschedulable != "" {
		return "pod " + pod.Name + " is Unschedulable: " + pod.Pod.Unschedulable
	}
	for _, c := range pod.Pod.Containers {
		var symptoms []string
		if c.Waiting != "" {
			symptoms = append(symptoms, c.Waiting)
		}
		if c.Restarts > 0 {
			symptoms = append(symptoms, prose.Count(int(c.Restarts), "restart"))
		}
		if c.LastExitReason != "" || c.LastExitCode != 0 {
			symptoms = append(symptoms, fmt.Sprintf("last exit code %d (%s)",
				c.LastExitCode, cmp.Or(c.LastExitReason, "no reason given")))
		}
		if c.Waiting != "" || len(symptoms) > 0 &&
			!slices.ContainsFunc(pod.Pod.Containers, func(c model.Container) bool { return c.Waiting != "" }) {
			return fmt.Sprintf("pod %s, container %s: %s", pod.Name, c.Name, strings.Join(symptoms, ", "))
		}
	}
	for _, e := range slices.Backward(inv.Events) {
		if e.Object == pod.Key() {
			return fmt.Sprintf("pod %s: %s: %s", pod.Name, e.Reason, e.Message)
		}
	}
	if pod.Pod.Node == "" {
		return "pod " + pod.Name + " is not scheduled"
	}
	return "pod " + pod.Name + " is not ready"
}

// UnreadyWorkloads explains those of the workloads whose rollout is incomplete.
func UnreadyWorkloads(inv *cleanup.Inventory, workloads []*model.Object) model.Findings {
	var findings model.Findings
	for _, o := range workloads {
		if o.Workload == nil || o.Workload.Unfinished == "" {
			continue
		}
		var why string
		for _, pod := range inv.PodsOf(o.Key()) {
			if !pod.Pod.Ready {
				why = whyNotReady(inv, pod)
			}
		}
		if pod := inv.CrashingPodOf(o); pod != nil && inv.LastWords[pod.Key()] != "" {
			why = strings.TrimSuffix(whyNotReady(inv, pod), ".") + ". " + inv.LastWords[pod.Key()]
		}
		for _, e := range inv.Events {
			if maker := inv.Get(e.Object); why == "" && e.Reason == "FailedCreate" && maker != nil &&
				(maker == o || inv.Root(maker) == o) {
				why = e.Reason + ": " + e.Message
			}
		}
		findings = append(findings, model.Finding{
			Code: model.WorkloadUnready, Severity: model.Error, Object: o.Ref,
			Message: fmt.Sprintf("%s is not ready: %s; %s.",
				o.Ref, o.Workload.Unfinished, strings.TrimSuffix(cmp.Or(why, "no pod says why"), ".")),
		}.Advised("", kubectl("describe", o.Ref)...))
	}
	return findings
}
