package observe

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// DryRunner makes one dry run, and returns the API server's objection.
type DryRunner func(ctx context.Context, inv *cleanup.Inventory, run model.DryRun) error

// DryRunAll puts writes to admission, and notes the answers in the snapshot. It reports whether any failed.
func DryRunAll(ctx context.Context, inv *cleanup.Inventory, runs []model.DryRun, try DryRunner) bool {
	errs := make([]error, len(runs))
	var group errgroup.Group
	group.SetLimit(cluster.Parallel)
	for i, run := range runs {
		group.Go(func() error {
			errs[i] = try(ctx, inv, run)
			return nil
		})
	}
	_ = group.Wait()
	inv.DryRunErrors = map[model.DryRun]string{}
	for i, err := range errs {
		if err != nil {
			inv.DryRunErrors[runs[i]] = cmp.Or(err.Error(), "refused without a message")
		}
	}
	return len(inv.DryRunErrors) > 0
}

// DryRun is the DryRunner for writes that bring no content of their own: a deletion, a change that admission sees
// as the object stands, a new namespace, or a pod of a live workload.
func (o *Observer) DryRun(ctx context.Context, inv *cleanup.Inventory, run model.DryRun) error {
	switch {
	case run.Operation == "DELETE":
		return cluster.IgnoreGone(o.Client.TryDelete(ctx, run.Target))
	case run.Operation == "UPDATE":
		return o.Client.TryPatch(ctx, run.Ref, cluster.NoChange)
	case !run.OfPod:
		return o.DryRunCreate(ctx, inv, run, apiobject.NewNamespace(run.Name))
	}
	workload, err := o.Client.Fetch(ctx, run.Ref)
	if err != nil {
		return err
	}
	return o.DryRunCreate(ctx, inv, run, workload)
}

// DryRunCreate asks about a new object or, if the run says so, about a pod of it.
func (o *Observer) DryRunCreate(
	ctx context.Context, inv *cleanup.Inventory, run model.DryRun, content *unstructured.Unstructured,
) error {
	switch {
	case run.Namespace != "" && inv.Absent(model.NamespaceRef(run.Namespace).Key()):
		return fmt.Errorf("namespace %s does not exist yet", run.Namespace)
	case run.OfPod:
		return o.tryPod(ctx, inv, content, run.UID != "")
	}
	return o.Client.TryCreate(ctx, content)
}

// tryPod asks about a workload's pod.
// One whose account the plan has yet to create is asked about with the namespace's default one.
func (o *Observer) tryPod(
	ctx context.Context, inv *cleanup.Inventory, workload *unstructured.Unstructured, replaces bool,
) error {
	pod := apiobject.PodOf(workload)
	account, _, _ := unstructured.NestedString(pod.Object, "spec", "serviceAccountName")
	substituted := account != "" && inv.Absent(model.Key{
		Type: model.TypeServiceAccount, Namespace: pod.GetNamespace(), Name: account,
	})
	if substituted {
		unstructured.RemoveNestedField(pod.Object, "spec", "serviceAccountName")
		unstructured.RemoveNestedField(pod.Object, "spec", "serviceAccount")
	}
	switch err := o.Client.TryCreate(ctx, pod); {
	case err == nil, replaces && !apiobject.Surges(workload) && strings.Contains(err.Error(), "exceeded quota"):
		return nil
	case substituted && blamesAccount.MatchString(err.Error()):
		return fmt.Errorf("its account %s does not exist yet", account)
	default:
		return err
	}
}

var blamesAccount = regexp.MustCompile(
	`(?i)service[ -]?account |serviceAccountName|default[ -]s(a|ervice)|security context constraint`)
