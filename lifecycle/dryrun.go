package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
)

// dryRunTime bounds all of a plan's dry runs together, so that a webhook which hangs does not hold up the plan.
const dryRunTime = 30 * time.Second

// rehearse puts the plan's writes to admission, and reports whether any failed, in which case the plan is to be made again.
func (r *Runner) rehearse(ctx context.Context, d *decision) bool {
	ctx, cancel := context.WithTimeout(ctx, min(dryRunTime, max(r.options.Timeout, 5*time.Second)))
	defer cancel()
	errs := make([]error, len(d.plan.DryRuns))
	var group errgroup.Group
	group.SetLimit(cluster.Parallel)
	for i, run := range d.plan.DryRuns {
		group.Go(func() error {
			errs[i] = r.dryRun(ctx, d, run)
			return nil
		})
	}
	_ = group.Wait()
	d.inv.DryRunErrors = map[model.DryRun]string{}
	for i, err := range errs {
		run := d.plan.DryRuns[i]
		if release := d.releases[run.Release]; release != nil {
			err = release.Masked(err)
		}
		if err != nil {
			d.inv.DryRunErrors[run] = cmp.Or(err.Error(), "refused without a message")
		}
	}
	return len(d.inv.DryRunErrors) > 0
}

func (r *Runner) dryRun(ctx context.Context, d *decision, run model.DryRun) (err error) {
	release := d.releases[run.Release]
	switch {
	case run.Operation == "DELETE":
		return cluster.IgnoreGone(r.client.TryDelete(ctx, run.Target))
	case d.restoring != nil:
		return r.tryRestoring(ctx, d.restoring, run)
	case run.Operation == "UPDATE" && release != nil:
		return r.client.TryPatch(ctx, run.Ref, release.Patch(run.Key()))
	case run.Operation == "UPDATE":
		return r.client.TryPatch(ctx, run.Ref, cluster.NoChange)
	case run.Namespace != "" && d.inv.Absent(model.NamespaceRef(run.Namespace).Key()):
		return fmt.Errorf("namespace %s does not exist yet", run.Namespace)
	}
	var content *unstructured.Unstructured
	switch {
	case release != nil:
		content = release.Content(run.Key())
	case run.OfPod:
		if content, err = r.client.Fetch(ctx, run.Ref); err != nil {
			return err
		}
	default:
		content = newNamespace(run.Name)
	}
	if run.OfPod {
		return r.tryPod(ctx, d, content, run.UID != "")
	}
	return r.client.TryCreate(ctx, content)
}

func (r *Runner) tryRestoring(ctx context.Context, b *restoring, run model.DryRun) error {
	o := restorable(b.Objects[b.index[run.Key()]].content(), b.ownStatus(run.Ref))
	o.SetOwnerReferences(nil)
	if run.Type() == model.TypeService {
		for sort := range allocated {
			withoutAllocation(o, sort)
		}
	}
	if run.Operation == "CREATE" {
		return r.client.TryCreate(ctx, o)
	}
	content, err := o.MarshalJSON()
	if err != nil {
		return err
	}
	return r.client.TryPatch(ctx, run.Ref, cluster.Patch{Type: types.MergePatchType, Data: content})
}

// tryPod asks about a workload's pod. One whose account the plan has yet to create is asked about with the namespace's default one.
func (r *Runner) tryPod(ctx context.Context, d *decision, workload *unstructured.Unstructured, replaces bool) error {
	pod := cluster.PodOf(workload)
	account, _, _ := unstructured.NestedString(pod.Object, "spec", "serviceAccountName")
	substituted := account != "" && d.inv.Absent(model.Key{Type: model.TypeServiceAccount, Namespace: pod.GetNamespace(), Name: account})
	if substituted {
		unstructured.RemoveNestedField(pod.Object, "spec", "serviceAccountName")
		unstructured.RemoveNestedField(pod.Object, "spec", "serviceAccount")
	}
	switch err := r.client.TryCreate(ctx, pod); {
	case err == nil, replaces && !surges(workload) && strings.Contains(err.Error(), "exceeded quota"):
		return nil
	case substituted && blamesAccount.MatchString(err.Error()):
		return fmt.Errorf("its account %s does not exist yet", account)
	default:
		return err
	}
}

var blamesAccount = regexp.MustCompile(`(?i)service[ -]?account |serviceAccountName|default[ -]s(a|ervice)|security context constraint`)

// surges reports whether a workload starts a new pod before it stops an old one, and so needs room for both.
func surges(workload *unstructured.Unstructured) bool {
	var d appsv1.Deployment
	if workload.GetKind() != "Deployment" || runtime.DefaultUnstructuredConverter.FromUnstructured(workload.Object, &d) != nil {
		return false
	}
	limit := ptr.Deref(d.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}).MaxUnavailable
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(limit, intstr.FromString("25%")), int(ptr.Deref(d.Spec.Replicas, 1)), false)
	return d.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType && unavailable == 0
}
