package helm

import (
	"context"
	"time"

	"helm.sh/helm/v4/pkg/kube"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/meshctl/meshctl/model"
)

// creationHold is for how long the API server sleeps on each create of a kind whose CRD was established less than that
// ago.
const creationHold = 2 * time.Second

// Create keeps Helm's order, and waits out what is left of a new CRD's first seconds, which is shorter than being held.
func (c *guardedClient) Create(resources kube.ResourceList, options ...kube.ClientCreateOption) (*kube.Result, error) {
	result, created := &kube.Result{}, 0
	createUpTo := func(end int) error {
		more, err := c.Client.Create(resources[created:end], options...)
		created = end
		if more != nil {
			result.Created = append(result.Created, more.Created...)
		}
		return err
	}
	for i, info := range resources {
		if i > 0 && keyOf(resources[i-1]).Type == keyOf(info).Type {
			continue
		}
		if until := c.heldUntil(info.Mapping); time.Now().Before(until) {
			if i > created {
				if err := createUpTo(i); err != nil {
					return result, err
				}
			}
			time.Sleep(time.Until(until))
		}
	}
	err := createUpTo(len(resources))
	return result, err
}

// heldUntil says until when, by the local clock, a create of the kind would be held.
// Only a kind that this run brought can be.
func (d *Deployment) heldUntil(ctx context.Context, mapping *meta.RESTMapping) time.Time {
	kind := mapping.GroupVersionKind
	if _, old := d.snapshot.Resources[model.TypeOf(kind.Group, kind.Kind)]; old {
		return time.Time{}
	}
	live, err := d.client.Get(ctx, model.CRDRef(mapping.Resource.GroupResource().String()))
	if err != nil {
		return time.Time{}
	}
	var status apiextensionsv1.CustomResourceDefinitionStatus
	content, _ := live.Object["status"].(Values)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &status)
	for _, condition := range status.Conditions {
		if condition.Type == apiextensionsv1.Established {
			return time.Now().Add(min(condition.LastTransitionTime.Add(creationHold).Sub(d.client.Now()), creationHold))
		}
	}
	return time.Time{}
}
