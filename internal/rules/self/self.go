// Package self holds the rules for a meshctl that runs in a pod of the cluster which it changes.
// It takes values and returns values.
package self

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Pod says which pod this process runs in. The zero value is none.
type Pod struct{ Namespace, Name, UID, Account string }

// FromToken reads the claims of a ServiceAccount's token. One that is bound to no pod leaves only the host's name to
// go by. Any other text gives the zero value.
func FromToken(token, hostname string) Pod {
	type named struct{ Name, UID string }
	var claims struct {
		Kubernetes struct {
			Namespace           string
			Pod, ServiceAccount named
		} `json:"kubernetes.io"`
	}
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	text, err := base64.RawURLEncoding.DecodeString(payload)
	if err != nil || json.Unmarshal(text, &claims) != nil || claims.Kubernetes.Namespace == "" {
		return Pod{}
	}
	k := claims.Kubernetes
	return Pod{
		Namespace: k.Namespace, Name: cmp.Or(k.Pod.Name, hostname), UID: k.Pod.UID, Account: k.ServiceAccount.Name,
	}
}

// find returns nil if the pod is not in this cluster.
func (p Pod) find(s *model.Snapshot) *model.Object {
	if p.Name == "" {
		return nil
	}
	pod := s.Get(model.Key{Type: model.TypePod, Namespace: p.Namespace, Name: p.Name})
	if pod == nil || cmp.Or(p.UID, pod.UID) != pod.UID {
		return nil
	}
	return pod
}

// Spare marks the pod's workload as one that cannot be rolled, so that every job passes it over and names it.
func (p Pod) Spare(s *model.Snapshot) {
	if pod := p.find(s); pod != nil {
		if o := s.Get(model.WorkloadOf(pod)); o != nil && o.Workload != nil {
			o.Workload.Frozen = "this run of meshctl is one of its pods"
		}
	}
}

// Harmed blocks a plan that would end the run midway, by way of its pod or of what that depends on.
func Harmed(inv *cleanup.Inventory, own Pod, p *plan.Plan) model.Findings {
	pod := own.find(inv.Snapshot)
	if pod == nil {
		return nil
	}
	vital := []model.Key{
		pod.Key(), model.WorkloadOf(pod), model.NamespaceRef(pod.Namespace).Key(),
		{Type: "ServiceAccount", Namespace: pod.Namespace, Name: own.Account},
	}
	for _, owner := range pod.Owners {
		vital = append(vital, model.Key{Type: owner.Type, Namespace: pod.Namespace, Name: owner.Name})
	}
	for _, step := range p.Steps {
		touched := []model.Ref{step.Object}
		for _, change := range step.Changes {
			if change.Action == "delete" || change.Action == "change" && change.Object.Type().RunsPods() {
				touched = append(touched, change.Object)
			}
		}
		// Only what runs pods is harmed by an edit.
		if step.Action != plan.Delete && !step.Object.Type().RunsPods() {
			touched = touched[1:]
		}
		for _, ref := range touched {
			if step.Writes() && slices.Contains(vital, ref.Key()) {
				return model.Findings{model.Finding{
					Code: model.OwnPod, Severity: model.Blocker, Object: ref,
					Message: fmt.Sprintf("This run is in %s, and would end itself by deleting or restarting %s.",
						pod.Ref, ref),
				}.Advised("Run it from a namespace that is no part of the mesh.")}
			}
		}
	}
	return nil
}

// BackupEndsWithPod warns a run that has in-cluster credentials, and no place for its backup.
func BackupEndsWithPod() model.Finding {
	return model.Finding{
		Code: model.EphemeralBackup, Severity: model.Warning,
		Message: "This run is in a pod, and its backup ends with the pod, as does any key that it generates.",
	}.Advised("Give --backup-dir a bucket, as in s3://BUCKET/PREFIX, or a mounted volume.")
}
