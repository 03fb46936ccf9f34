package lifecycle

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func (e *execution) disableConversion(ctx context.Context, step plan.Step, _ progress) error {
	err := e.edit(ctx, step, func(crd *unstructured.Unstructured) error {
		conversion, _, _ := unstructured.NestedMap(crd.Object, "spec", "conversion")
		if conversion["strategy"] == "None" {
			return nil
		}
		saved, err := json.Marshal(conversion)
		if err != nil {
			return err
		}
		// The record comes first, so that a run killed after the write can still put the webhook back.
		if err := e.updateRecord(ctx, func(r *runRecord) {
			if r.Conversions[step.Object.Name] = saved; !slices.Contains(r.Ledger.Unconverted, step.Target()) {
				r.Ledger.Unconverted = append(r.Ledger.Unconverted, step.Target())
			}
		}); err != nil {
			return err
		}
		return unstructured.SetNestedStringMap(crd.Object, map[string]string{"strategy": "None"}, "spec", "conversion")
	})
	if err != nil {
		return err
	}
	// Instances stored in several versions could not be read until now.
	instances, err := e.instances(ctx, step)
	for cluster.FailedConversion(err) && pause(ctx, 100*time.Millisecond) {
		instances, err = e.instances(ctx, step)
	}
	if err != nil {
		return err
	}
	// A write from now on can lose fields, so these copies stay as they are.
	return e.backup.freeze(instances...)
}

func (e *execution) instances(ctx context.Context, step plan.Step) ([]*unstructured.Unstructured, error) {
	crd := e.inv.ByUID(step.UID)
	if crd == nil {
		return nil, nil
	}
	return e.client.GetEvery(ctx, model.Ref{APIVersion: e.inv.Resources[crd.CRD.Type].APIVersion, Kind: crd.CRD.Type.Kind()})
}

// restoreConversion puts the webhook back, and reports the instances that were written while it was off.
func (e *execution) restoreConversion(ctx context.Context, step plan.Step, _ progress) error {
	e.recordMu.Lock()
	saved, off := e.record.Conversions[step.Object.Name]
	e.recordMu.Unlock()
	if !off {
		return errSkipped
	}
	instances, listErr := e.instances(ctx, step)
	if err := e.edit(ctx, step, func(crd *unstructured.Unstructured) error {
		var conversion map[string]any
		if err := json.Unmarshal(saved, &conversion); err != nil {
			return err
		}
		return unstructured.SetNestedMap(crd.Object, conversion, "spec", "conversion")
	}); err != nil {
		return err
	}
	if listErr != nil {
		e.addFindings(model.Finding{
			Code: model.DeadConversionWebhook, Severity: model.Warning, Object: step.Object,
			Message: "Whether instances were written while conversion was off is unverified: " + listErr.Error(),
		})
	}
	e.reportWrites(step, instances)
	return e.updateRecord(ctx, func(r *runRecord) {
		delete(r.Conversions, step.Object.Name)
		r.Ledger.Unconverted = slices.DeleteFunc(r.Ledger.Unconverted, func(t model.Target) bool { return t.UID == step.UID })
	})
}

func (e *execution) reportWrites(step plan.Step, instances []*unstructured.Unstructured) {
	for _, o := range instances {
		ref, saved := cluster.RefOf(o), e.backup.find(string(o.GetUID()))
		if o.GetDeletionTimestamp() == nil && (saved == nil || saved.GetResourceVersion() != o.GetResourceVersion()) {
			e.addFindings(model.Finding{
				Code: model.DeadConversionWebhook, Severity: model.Warning, Object: step.Object, Related: []model.Ref{ref},
				Message: fmt.Sprintf("%s changed while conversion was off, and may have lost fields.", ref),
				Remedy:  "Compare it with its copy in the backup.",
			})
		}
	}
}
