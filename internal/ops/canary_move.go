package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/jobs/canary"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// relabel points at the target what names the source revision and belongs to no release of a control plane.
func (v *moving) relabel(ctx context.Context, stage string) (*run.Stage, error) {
	inv, rules, p := v.now.Inv, v.mesh.Profile.Revisions, newPhase(v.now, v.mesh, stage, v.Pacing)
	source, target := v.job.Ends()
	if len(v.Only) == 0 {
		if err := v.retarget(ctx, p); err != nil {
			return nil, err
		}
	}
	reason, toTarget := "it names revision "+source, canary.SetLabels(map[string]string{rules.Label: target})
	for _, ns := range inv.OfType(model.TypeNamespace) {
		next := v.job.Relabel(v.mesh, ns, v.Only)
		if next == nil || ns.Terminating() {
			continue
		}
		if _, kept := v.job.Labels[ns.Name]; len(v.Only) > 0 && !kept {
			v.job.Labels = maps.Collect(maps.All(v.job.Labels))
			v.job.Labels[ns.Name] = canary.OptIns(v.mesh, ns)
		}
		if err := p.edit(ctx, "its pods get their proxies from revision "+source, canary.SetLabels(next),
			ns); err != nil {
			return nil, err
		}
	}
	for _, o := range inv.OfType(quirks.GatewayType, model.TypeDeployment, model.TypeStatefulSet, model.TypeDaemonSet,
		model.TypeCronJob) {
		named := o.Labels[rules.Label]
		if o.Workload != nil {
			named = o.Workload.Template.Labels[rules.Label]
		}
		// A workload with pods changes as it is rolled.
		dormant := o.Workload == nil || v.job.NamesSource(inv, v.mesh, o) && len(inv.PodsOf(o.Key())) == 0 &&
			!slices.Contains(o.Workload.SelectorKeys, rules.Label)
		if named == source && source != rules.Default && dormant && (len(v.Only) == 0 ||
			slices.Contains(v.Only, o.Namespace)) {
			if err := p.edit(ctx, reason, toTarget, o); err != nil {
				return nil, err
			}
		}
	}
	if p.empty() {
		return nil, nil
	}
	return p.stage(ctx), nil
}

// retarget moves the default validator, and the tags that another tool has made.
func (v *moving) retarget(ctx context.Context, p *phase) error {
	inv, profile, rules := v.now.Inv, v.mesh.Profile, v.mesh.Profile.Revisions
	source, target := v.job.Ends()
	serviceOf := func(revision string) string { return rules.Qualify(profile.ControlPlane().Release, revision) }
	service := inv.Get(model.Key{Type: model.TypeService, Namespace: v.old.Namespace, Name: serviceOf(target)})
	if service == nil {
		return fmt.Errorf("revision %s has no Service %s", target, serviceOf(target))
	}
	retarget := v.job.Retarget(rules, serviceOf, service.Service.Selector)
	unowned := slices.DeleteFunc(canary.Tags(inv, rules, source), func(o *model.Object) bool {
		return inv.ReleaseOf(o) != nil
	})
	if err := p.edit(ctx, "it points at revision "+source, retarget, unowned...); err != nil {
		return err
	}
	component, key, _ := strings.Cut(rules.DefaultValue, ":")
	isValidator := func(ref model.Ref) bool { return ref.Type() == model.TypeValidatingWebhooks }
	for _, part := range v.mesh.Parts {
		if part.Component.Name != component {
			continue
		}
		validators := slices.DeleteFunc(slices.Clone(part.Objects), func(o *model.Object) bool {
			return !isValidator(o.Ref)
		})
		err := cmp.Or(p.edit(ctx, "it points at revision "+source, retarget, validators...),
			p.amend(part, func(release *helm.Deployment) error {
				err := release.Amend(func(o *unstructured.Unstructured) error {
					if !isValidator(apiobject.RefOf(o)) {
						return nil
					}
					return retarget(o)
				})
				if err != nil || !release.Amended() {
					return err
				}
				return helm.SetText(release.Values, key, target)
			}))
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *moving) sortOut(inv *cleanup.Inventory, m *cleanup.Mesh) ([]*cleanup.Workload, []holdout) {
	return sortOut(inv, v.job.Stale(inv, m, v.Only), func(w *cleanup.Workload) (string, model.Advice) {
		return v.job.WhyUnrollable(inv, m, w)
	})
}

// restart rolls the workloads that the source revision has injected.
func (v *moving) restart(ctx context.Context, stage string) (*run.Stage, error) {
	inv, p := v.now.Inv, newPhase(v.now, v.mesh, stage, v.Pacing)
	rollable, holdouts := v.sortOut(inv, v.mesh)
	if len(rollable)+len(heldBy(inv, v.job.Stale(inv, v.mesh, v.Only), holdouts)) == 0 {
		return nil, nil
	}
	source, target := v.job.Ends()
	p.Restarts, p.Injected = make([][]plan.Restarting, 1), true
	for _, w := range rollable {
		r := plan.Restarting{
			Workload: w, Why: "revision " + source + " injected it",
			Goal: plan.ProxyGoal{Present: true, Revision: target},
		}
		if r.Edited = v.job.NamesSource(inv, v.mesh, w.Object); r.Edited {
			p.work.Edits[w.Object.Key()] = canary.SetLabels(map[string]string{v.mesh.Profile.Revisions.Label: target})
		}
		p.Restarts[0] = append(p.Restarts[0], r)
	}
	planned := p.stage(ctx)
	planned.Plan.Findings = append(planned.Plan.Findings, warnOf(holdouts)...)
	planned.Gate = func(now observe.View) []string {
		m := cleanup.FindMesh(now.Inv, v.mesh.Profile)
		_, holdouts := v.sortOut(now.Inv, m)
		return heldBy(now.Inv, v.job.Stale(now.Inv, m, v.Only), holdouts)
	}
	return planned, nil
}
