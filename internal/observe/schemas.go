package observe

import (
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/model"
)

// Pruned returns the fields of a live CRD's instances that another form of it has no place for.
func (o *Observer) Pruned(
	ctx context.Context, inv *cleanup.Inventory, live *model.Object, next *unstructured.Unstructured,
) (map[model.Key][]string, error) {
	described, err := cluster.Describe(next)
	if err != nil {
		return nil, err
	}
	of := model.Ref{APIVersion: inv.Resources[live.CRD.Type].APIVersion, Kind: live.CRD.Type.Kind()}
	if storage := described.CRD.Storage; slices.Contains(live.CRD.Served, storage) {
		of.APIVersion = live.CRD.Type.Group() + "/" + storage
	}
	current, err := o.Client.Get(ctx, live.Ref)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", live.Ref, err)
	}
	was, wasErr := undo.SchemaOf(current, path.Base(of.APIVersion))
	schema, err := undo.SchemaOf(next, path.Base(of.APIVersion))
	if err := errors.Join(wasErr, err); err != nil {
		return nil, fmt.Errorf("read the schema of %s: %w", live.Ref, err)
	} else if reflect.DeepEqual(was, schema) {
		return nil, nil
	}
	instances, err := o.Client.GetEvery(ctx, of)
	if err != nil {
		return nil, fmt.Errorf("compare the instances of %s with its next schema: %w", live.Ref, err)
	}
	pruned := map[model.Key][]string{}
	for _, instance := range instances {
		if fields := undo.PrunedFields(instance, was, schema); len(fields) > 0 {
			pruned[apiobject.RefOf(instance).Key()] = fields
		}
	}
	return pruned, nil
}
