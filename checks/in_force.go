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

// Lag is one of the mesh's own workloads, with pods that have read an earlier state of Source and do not read it again.
type Lag struct {
	*cleanup.Workload
	Source model.Key
}

// Lags finds them, now or once the data of some objects has changed.
func Lags(inv *cleanup.Inventory, m *cleanup.Mesh, changing []model.Key) (lags []Lag) {
	for _, p := range m.Parts {
		for _, o := range p.Objects {
			if o.Workload == nil || o.Type() == model.TypeJob || o.Type() == model.TypeCronJob {
				continue
			}
			for _, source := range readAtStart(inv, m.Profile, o) {
				pods := slices.DeleteFunc(inv.PodsOf(o.Key()), func(pod *model.Object) bool {
					return !slices.Contains(changing, source.Key()) && !pod.Created.Before(dataChanged(p, source))
				})
				if len(pods) > 0 {
					lags = append(lags, Lag{&cleanup.Workload{Ref: o.Ref, Object: o, Pods: pods}, source.Key()})
					break
				}
			}
		}
	}
	return lags
}

func readAtStart(inv *cleanup.Inventory, profile *model.Profile, workload *model.Object) []*model.Object {
	return slices.DeleteFunc(slices.Clone(inv.In(workload.Namespace)), func(o *model.Object) bool {
		key := model.Key{Type: o.Type(), Name: o.Name}
		return !slices.Contains(workload.Workload.Template.Pod.Environment, key) &&
			!slices.ContainsFunc(profile.Settings.AtStart, func(rule model.ReadAtStart) bool {
				return key.Type == model.TypeConfigMap && rule.Workloads.Matches(workload.Name) &&
					rule.ConfigMap.Matches(o.Name)
			})
	})
}

// dataChanged leaves out the write with which a release took an object over, which only marked it.
func dataChanged(p *cleanup.Part, o *model.Object) time.Time {
	if p.Release != nil {
		first := p.Release.Records[0]
		if model.RevisionOf(first) == 1 && o.Created.Before(first.Created) &&
			o.Written.Sub(first.Created).Abs() < adoptionTime {
			return time.Time{}
		}
	}
	return o.Written
}

// adoptionTime is how far from a release's first record Helm's first write to its objects can lie.
const adoptionTime = 10 * time.Second

// NotInForce reports the lags.
func NotInForce(m *cleanup.Mesh, lags []Lag) (findings model.Findings) {
	for _, lag := range lags {
		f := model.Finding{
			Code: model.NotInForce, Severity: model.Warning, Object: lag.Ref,
			Message: fmt.Sprintf("%s reads %s only when it starts, so its running pods lack the changes to that.",
				lag.Ref, lag.Source),
		}.Advised("", "meshctl", "restart", m.Profile.Name)
		if frozen := lag.Object.Workload.Frozen; frozen != "" {
			f = f.Advised("Replace its pods yourself, since " + frozen + ".")
		}
		findings = append(findings, f)
	}
	return findings
}

// HeldRollouts reports the mesh's own workloads whose pods are not what their template says, and will not become so.
func HeldRollouts(inv *cleanup.Inventory, m *cleanup.Mesh) (findings model.Findings) {
	for _, p := range m.Parts {
		for _, o := range p.Objects {
			if o.Workload == nil || o.Type() == model.TypeJob || o.Type() == model.TypeCronJob {
				continue
			}
			f := model.Finding{Code: model.NotInForce, Severity: model.Warning, Object: o.Ref}
			if w := o.Workload; w.HeldBack > 0 {
				f.Message = fmt.Sprintf("%s has %s of an earlier template, because %s.", o.Ref,
					prose.Count(int(w.HeldBack), "pod"), w.Frozen)
				findings = append(findings, f.Advised("Let it roll, or replace those pods yourself."))
			} else if stray := strayImage(inv, m, o); stray != "" && w.Unfinished == "" {
				f.Message = o.String() + " has a pod with another image than its template's: " + stray + "."
				findings = append(findings,
					f.Advised("Find what changes the pod, such as a mutating webhook, and then replace it."))
			}
		}
	}
	return findings
}

// strayImage compares tags alone, since admission may send a pod to a mirror. An injector chooses its proxy's.
func strayImage(inv *cleanup.Inventory, m *cleanup.Mesh, workload *model.Object) string {
	template := workload.Workload.Template
	for _, pod := range inv.PodsOf(workload.Key()) {
		for _, meant := range template.Pod.Containers {
			c, _ := pod.Pod.Container([]string{meant.Name})
			injected := slices.Contains(m.Profile.Injection.Proxies, meant.Name) && m.WantsSidecar(inv, template)
			if tag := model.ImageTag(c.Image); tag != "" && !injected &&
				cmp.Or(model.ImageTag(meant.Image), tag) != tag {
				return fmt.Sprintf("%s runs %s, and not %s", pod.Name, c.Image, meant.Image)
			}
		}
	}
	return ""
}

// PinnedVersions reports the parts whose pods run another version than their chart's.
// Pinning a patch release is common, and so only noted.
func PinnedVersions(inv *cleanup.Inventory, m *cleanup.Mesh) (findings model.Findings) {
	for _, p := range m.Parts {
		rolling := slices.ContainsFunc(p.Objects, func(o *model.Object) bool {
			return o.Workload != nil && o.Workload.Unfinished != ""
		})
		running := p.InForce(inv)
		if running == p.Deployed() || rolling {
			continue
		}
		f := model.Finding{
			Code: model.NotInForce, Severity: model.Warning, Object: model.NamespaceRef(p.Namespace),
			Message: fmt.Sprintf("%s runs %s, although its chart is for %s.", p.Name, running, p.Deployed()),
		}.Advised("If a value pins its image, move that or remove it.")
		if cleanup.SameLine(running, p.Deployed()) {
			f.Severity = model.Info
		}
		findings = append(findings, f)
	}
	return findings
}
