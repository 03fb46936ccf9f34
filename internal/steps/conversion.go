package steps

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

var _ = declare(action[model.Target]{
	traits: traits{name: plan.DisableConversion, wording: Wording{Verb: "turn off conversion for"}},
	args:   target,
	do:     disableConversion,
})

func disableConversion(ctx context.Context, t *Task, crd model.Target) error {
	err := t.edit(ctx, crd, func(o *unstructured.Unstructured) error {
		conversion, _, _ := unstructured.NestedMap(o.Object, "spec", "conversion")
		if conversion["strategy"] == "None" {
			return nil
		}
		saved, err := json.Marshal(conversion)
		if err != nil {
			return err
		}
		// The record comes first, so that a run killed after the write can still put the webhook back.
		err = t.Record.Update(ctx, func(r *store.Record) {
			r.Conversions[crd.Name] = saved
			if !slices.Contains(r.Ledger.Unconverted, crd) {
				r.Ledger.Unconverted = append(r.Ledger.Unconverted, crd)
			}
		})
		if err != nil {
			return err
		}
		return unstructured.SetNestedStringMap(o.Object, map[string]string{"strategy": "None"}, "spec", "conversion")
	})
	if err != nil {
		return err
	}
	// Instances stored in several versions could not be read until now.
	var instances []*unstructured.Unstructured
	cluster.Poll(ctx, shortPause, 2*shortPause, func() bool {
		instances, err = instancesOf(ctx, t, crd)
		return !cluster.FailedConversion(err)
	})
	if err != nil {
		return err
	}
	// A write from now on can lose fields, so these copies stay as they are.
	return t.Backup.Freeze(instances...)
}

func instancesOf(ctx context.Context, t *Task, crd model.Target) ([]*unstructured.Unstructured, error) {
	o := t.Before.Inv.ByUID(crd.UID)
	if o == nil {
		return nil, nil
	}
	served := t.Before.Inv.Resources[o.CRD.Type]
	return t.Client.GetEvery(ctx, model.Ref{APIVersion: served.APIVersion, Kind: o.CRD.Type.Kind()})
}

var _ = declare(action[model.Target]{
	traits: traits{name: plan.RestoreConversion, wording: Wording{Verb: "restore conversion for"}},
	args:   target,
	do:     restoreConversion,
})

// restoreConversion puts the webhook back, and reports the instances that were written while it was off.
func restoreConversion(ctx context.Context, t *Task, crd model.Target) error {
	saved, off := t.Record.Current().Conversions[crd.Name]
	if !off {
		return ErrSkipped
	}
	instances, listErr := instancesOf(ctx, t, crd)
	err := t.edit(ctx, crd, func(o *unstructured.Unstructured) error {
		var conversion map[string]any
		if err := json.Unmarshal(saved, &conversion); err != nil {
			return err
		}
		return unstructured.SetNestedMap(o.Object, conversion, "spec", "conversion")
	})
	if err != nil {
		return err
	}
	if listErr != nil {
		t.Report.AddFindings(model.Finding{
			Code: model.DeadConversionWebhook, Severity: model.Warning, Object: crd.Ref,
			Message: "Whether instances were written while conversion was off is unverified: " + listErr.Error(),
		})
	}
	t.Report.AddFindings(verify.WrittenWhileUnconverted(crd.Ref, instances, func(uid string) string {
		if copied := t.Backup.Find(uid); copied != nil {
			return copied.GetResourceVersion()
		}
		return ""
	})...)
	return t.Record.Update(ctx, func(r *store.Record) {
		delete(r.Conversions, crd.Name)
		isThis := func(other model.Target) bool { return other.UID == crd.UID }
		r.Ledger.Unconverted = slices.DeleteFunc(r.Ledger.Unconverted, isThis)
	})
}
