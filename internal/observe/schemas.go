package observe

import (
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/foresight"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/model"
)

// Misfits are the instances of a CRD that do not fit another form of it.
type Misfits struct {
	// Pruned holds the fields that it has no place for, and Invalid what it would refuse and the present one does not.
	Pruned, Invalid map[model.Key][]string
}

// Misfits compares a live CRD's instances with another form of it.
func (o *Observer) Misfits(
	ctx context.Context, inv *cleanup.Inventory, live *model.Object, next *unstructured.Unstructured,
) (found Misfits, err error) {
	described, err := cluster.Describe(next)
	if err != nil {
		return found, err
	}
	of := model.Ref{APIVersion: inv.Resources[live.CRD.Type].APIVersion, Kind: live.CRD.Type.Kind()}
	if storage := described.CRD.Storage; slices.Contains(live.CRD.Served, storage) {
		of.APIVersion = live.CRD.Type.Group() + "/" + storage
	}
	current, err := o.Client.Get(ctx, live.Ref)
	if err != nil {
		return found, fmt.Errorf("read %s: %w", live.Ref, err)
	}
	was, wasErr := undo.SchemaOf(current, path.Base(of.APIVersion))
	schema, err := undo.SchemaOf(next, path.Base(of.APIVersion))
	if err := errors.Join(wasErr, err); err != nil {
		return found, fmt.Errorf("read the schema of %s: %w", live.Ref, err)
	} else if reflect.DeepEqual(was, schema) {
		return found, nil
	}
	instances, err := o.Client.GetEvery(ctx, of)
	if err != nil {
		return found, fmt.Errorf("compare the instances of %s with its next schema: %w", live.Ref, err)
	}
	found = Misfits{Pruned: map[model.Key][]string{}, Invalid: map[model.Key][]string{}}
	validate := foresight.Validator(ctx, schema)
	// Compiling a schema's rules is slow, and the present one's are seldom needed.
	present := sync.OnceValue(func() func(*unstructured.Unstructured) []string { return foresight.Validator(ctx, was) })
	for _, instance := range instances {
		key := apiobject.RefOf(instance).Key()
		if fields := undo.PrunedFields(instance, was, schema); len(fields) > 0 {
			found.Pruned[key] = fields
		}
		if objections := slices.DeleteFunc(validate(instance), func(objection string) bool {
			return slices.Contains(present()(instance), objection)
		}); len(objections) > 0 {
			found.Invalid[key] = objections
		}
	}
	return found, nil
}
