package verify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Teardown judges later looks against the one that a teardown was planned from.
type Teardown struct {
	Before   *cleanup.Inventory
	Expected plan.Expected
}

// NewGap fails on what a later look cannot read. The plan has spoken of the gaps that it saw, and a conversion
// webhook may just have gone by plan.
func (t Teardown) NewGap(now *model.Snapshot) error {
	for _, gap := range now.Gaps {
		crd := t.Before.Definition(gap.Type)
		converted := crd != nil && crd.CRD.Conversion != nil
		if _, known := t.Before.Unread(gap.Type, ""); gap.Type != "" && !known && !converted {
			return fmt.Errorf("%s can no longer be read: %s", gap.Type, gap.Cause)
		}
	}
	return nil
}

// Late returns what the departing software made for itself after the plan's look.
func (t Teardown) Late(now *model.Snapshot) (late []*model.Object) {
	stays := func(b model.Backend) bool { return !slices.Contains(t.Expected.Services, b.Key()) }
	for _, o := range now.Objects() {
		planned := t.Before.ByUID(o.UID) != nil || slices.Contains(t.Expected.Spared, o.Key())
		if planned || o.Annotations[model.ReleaseNameAnnotation] != "" {
			continue
		}
		backends := o.Backends()
		callsOnlyDeparted := len(backends) >= max(len(o.Webhooks), 1) && !slices.ContainsFunc(backends, stays)
		if callsOnlyDeparted || t.Expected.Runtime.Includes(o, t.Expected.Homes) {
			late = append(late, o)
		}
	}
	return late
}

// NewInstances reports those of a CRD's unsaved instances that the departing software did not make for itself.
func (t Teardown) NewInstances(crd *model.Object, unsaved []*model.Object) model.Findings {
	var arrived []model.Ref
	for _, o := range unsaved {
		if !t.Expected.Runtime.Includes(o, t.Expected.Homes) {
			arrived = append(arrived, o.Ref)
		}
	}
	if len(arrived) == 0 {
		return nil
	}
	return model.Findings{model.Finding{
		Code: model.CustomResources, Severity: model.Error, Object: crd.Ref, Related: arrived,
		Message: fmt.Sprintf("%s appeared after the plan was made, so CRD %s was not deleted.",
			prose.Some(arrived, 5), crd.Name),
	}.Advised("Run the command again, to plan with them.")}
}

// HiddenContent fails if something could lie unseen in the namespaces that a look covers.
func HiddenContent(now *model.Snapshot) error {
	for _, gap := range now.Gaps {
		if gap.GroupVersion != "" || now.Resources[gap.Type].Removable {
			return fmt.Errorf("%s%s cannot be read, so the namespaces stay: %s", gap.GroupVersion, gap.Type, gap.Cause)
		}
	}
	return nil
}

// Arrivals reports what has come into a namespace, or begun to point into it, since the plan was made.
// saved holds the UIDs that the backup has.
func (t Teardown) Arrivals(now *cleanup.Inventory, namespace string, saved map[string]bool) model.Findings {
	expected := slices.Concat(t.Expected.Ignore, t.Expected.Runtime.Home, t.Expected.Runtime.Anywhere)
	for _, service := range t.Expected.Services {
		// A lagging controller makes a deleted Service's Endpoints again, and before Kubernetes 1.33 leaves no
		// mark on them.
		expected = append(expected, model.Match{
			Kind:      model.Pattern(model.TypeEndpoints),
			Namespace: model.Pattern(service.Namespace), Name: model.Pattern(service.Name),
		})
	}
	var findings model.Findings
	for _, o := range cleanup.Arrivals(now, namespace, saved, expected) {
		// What already pointed here when the plan was made has been reviewed.
		seen := t.Before.ByUID(o.UID)
		if seen == nil || o.Namespace != "" || len(seen.Backends()) < len(o.Backends()) {
			findings = append(findings, t.arrival(o, namespace))
		}
	}
	return findings
}

func (t Teardown) arrival(o *model.Object, namespace string) model.Finding {
	f := model.Finding{
		Code: model.ForeignResource, Severity: model.Error, Object: o.Ref,
		Message: fmt.Sprintf("%s arrived after the plan was made, so namespace %s was not deleted.", o.Ref, namespace),
	}.Advised("Run the command again, to plan with it.")
	if planned := t.Before.Get(o.Key()); planned != nil && planned.UID != o.UID {
		f = Returned(o)
	}
	if o.Namespace != namespace {
		return f
	}
	return f.Advised(f.Advice.Text + " If a controller copies it into every namespace, let it go with this one: add " +
		prose.Command("--ignore", o.Kind+"/"+o.Name) + ".")
}

// Returned reports an object that has come back under the name of one that was deleted.
func Returned(o *model.Object) model.Finding {
	return model.Finding{
		Code: model.GitOpsManaged, Severity: model.Error, Object: o.Ref,
		Message: fmt.Sprintf("%s was deleted, and has come back with a new UID (%s). Something applies it again.",
			o.Ref, o.UID),
	}.Advised("Suspend the GitOps tool or operator that manages it, then run the command again.")
}

// Left reports an object of the target that the closing look has found.
func Left(o *model.Object) model.Finding {
	return model.Finding{
		Code: model.OrphanedCRD, Severity: model.Error, Object: o.Ref,
		Message: o.String() + " belongs to what was removed, and is still there.",
	}.Advised("Stop whatever made it. Then run the command again, or delete it.")
}

// PluginCalls reports each node that has called one of some removed network plugins since a time.
func PluginCalls(events []model.Event, daemonSets []string, since time.Time) model.Findings {
	var findings model.Findings
	reported := map[string]bool{}
	for _, event := range events {
		sandbox := event.Reason == "FailedCreatePodSandBox" || event.Reason == "FailedKillPod"
		named := slices.ContainsFunc(daemonSets, func(name string) bool {
			return strings.Contains(event.Message, quirks.PluginName(name))
		})
		// Events are stamped in whole seconds.
		if !sandbox || !named || event.Last.Before(since.Add(-time.Second)) || reported[event.Node] {
			continue
		}
		reported[event.Node] = true
		findings = append(findings, model.Finding{
			Code: model.NodeState, Severity: model.Error,
			Object: model.Ref{APIVersion: "v1", Kind: "Node", Name: event.Node},
			Message: fmt.Sprintf("Node %s still calls the removed network plugin, for %s: %s",
				event.Node, event.Object, event.Message),
		}.Advised("Remove the plugin from /etc/cni/net.d on that node, then run the command again."))
	}
	return findings
}

// Collected returns what a restore would bring back, of the objects that may go without a teardown's own conditional
// deletion: those that have no step, and those that the garbage collector or a hook may take ahead of their step.
func Collected(inv *cleanup.Inventory, p *plan.Plan) []model.Target {
	deleted, edited, hooks := map[string]bool{}, map[string]bool{}, false
	for _, step := range p.Steps {
		hooks = hooks || step.Action == plan.RunHook
		if step.Action == plan.Delete {
			deleted[step.UID] = true
		} else {
			edited[step.UID] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(p.Backup), func(target model.Target) bool {
		o := inv.ByUID(target.UID)
		_, controlled := o.Controller()
		derived := controlled && (o.Type().RunsPods() && o.Workload == nil || o.Endpoints != nil)
		awaitsStep := deleted[o.UID] && len(o.Owners) == 0 && !hooks
		return awaitsStep || edited[o.UID] || o.Terminating() || o.Type() == model.TypeEndpoints || derived
	})
}
