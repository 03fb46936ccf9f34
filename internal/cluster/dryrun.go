package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// Patch is a change to an object, as it is sent to the API server.
type Patch struct {
	Type types.PatchType
	Data []byte
}

// NoChange is a patch that puts an object to admission as it is.
var NoChange = Patch{Type: types.MergePatchType, Data: []byte("{}")}

// TryCreate creates an object as a dry run. A failure is the answer, so no dry run is repeated.
func (c *Client) TryCreate(ctx context.Context, o *unstructured.Unstructured) error {
	objects, err := c.objects(ctx, apiobject.RefOf(o))
	if err == nil {
		_, err = objects.Create(withPatience(ctx, 0), o, dryRunOptions)
	}
	return err
}

// TryPatch patches an object as a dry run.
func (c *Client) TryPatch(ctx context.Context, ref model.Ref, patch Patch) error {
	objects, err := c.objects(ctx, ref)
	if err == nil {
		_, err = objects.Patch(withPatience(ctx, 0), ref.Name, patch.Type, patch.Data,
			metav1.PatchOptions{DryRun: dryRunOptions.DryRun})
	}
	return err
}

// TryDelete deletes an object as a dry run.
// The API server reads the flag from the body; the query repeats it for audit logs.
func (c *Client) TryDelete(ctx context.Context, target model.Target) error {
	resource, err := c.resource(ctx, target.Ref)
	if err != nil {
		return err
	}
	const body = `{"apiVersion":"v1","kind":"DeleteOptions","dryRun":["All"],"propagationPolicy":"Background"}`
	return c.at(c.protobuf.Delete(), resource, target.Namespace).Name(target.Name).Param("dryRun", metav1.DryRunAll).
		SetHeader("Accept", "application/json").SetHeader("Content-Type", "application/json").Body([]byte(body)).
		Do(withPatience(ctx, 0)).Error()
}
