package checks

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Unstable reports the pods behind webhooks that restart or fail their probes.
func Unstable(inv *cleanup.Inventory, hooks []cleanup.Interceptor) model.Findings {
	var findings model.Findings
	judged := map[model.Key]bool{}
	for _, hook := range hooks {
		pods := slices.DeleteFunc(inv.PodsBehind(*hook.Webhook.Backend), (*model.Object).Terminating)
		for _, pod := range pods {
			if judged[model.WorkloadOf(pod)] {
				continue
			}
			if symptoms, remedy := instability(inv, pod, len(pods)); len(symptoms) > 0 {
				judged[model.WorkloadOf(pod)] = true
				findings = append(findings, model.Finding{
					Code: model.WebhookRestarting, Severity: model.Warning, Object: inv.Root(pod).Ref,
					Message: fmt.Sprintf("Pod %s serves webhook %s and is unstable. %s",
						pod.Path(), hook.Webhook.Name, strings.Join(symptoms, " ")),
				}.Advised(remedy.Text, remedy.Command...))
			}
		}
	}
	return findings
}

func instability(inv *cleanup.Inventory, pod *model.Object, replicas int) (symptoms []string, remedy model.Advice) {
	const recent, tightCPU = 24 * time.Hour, 500
	remedy = advice("Read its last log:", kubectl("logs", pod.Ref, "--previous")...)
	restarted, repeatedly, limit := false, false, int64(0)
	for _, c := range pod.Pod.Containers {
		if c.CPULimitMillis > 0 && c.CPULimitMillis <= tightCPU {
			limit = c.CPULimitMillis
		}
		if c.Restarts == 0 || !c.LastExit.IsZero() && inv.Time.Sub(c.LastExit) > recent {
			continue
		}
		symptom := fmt.Sprintf("Container %s has had %s", c.Name, prose.Count(int(c.Restarts), "restart"))
		if c.LastExitReason == "OOMKilled" {
			symptom += ", the last for lack of memory (OOMKilled)"
			remedy = advice("Raise its memory limit.")
			repeatedly = true
		}
		symptoms = append(symptoms, symptom+".")
		restarted = true
		repeatedly = repeatedly || c.Restarts > 1
	}
	// A few failed probes while a pod starts are normal.
	failures := slices.DeleteFunc(slices.Clone(inv.Events), func(e model.Event) bool {
		settled := pod.Pod.Ready && !restarted && (e.Count < 3 || strings.Contains(e.Message, "connection refused"))
		return e.Object != pod.Key() || e.Reason != "Unhealthy" || settled || e.UID != "" && e.UID != pod.UID
	})
	if len(failures) == 0 {
		if !repeatedly {
			return nil, model.Advice{}
		}
		return symptoms, remedy
	}
	last := failures[len(failures)-1]
	symptoms = append(symptoms, fmt.Sprintf("%s (%s).", last.Message, prose.Count(int(last.Count), "time")))
	if strings.Contains(last.Message, "statuscode:") {
		symptoms = append(symptoms, "The program itself gives this answer, so the fault is inside it.")
	} else if networkFault(last.Message) == "timed out" {
		symptoms = append(symptoms, "The probe times out, so the program is too busy to answer.")
		remedy = advice("Give it more CPU or more replicas, or lengthen the probe's timeout.")
		if limit > 0 {
			symptoms = append(symptoms, fmt.Sprintf("Its CPU limit is tight, at %dm.", limit))
		}
		if replicas == 1 {
			symptoms = append(symptoms, "It has a single replica.")
		}
	}
	return append(symptoms, "Probes come from the kubelet, so they are no evidence of a firewall in front of "+
		"the API server."), remedy
}
