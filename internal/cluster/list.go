package cluster

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/meshctl/meshctl/model"
)

// briefPatience is for requests to backends that may well be dead.
const briefPatience = 500 * time.Millisecond

// depth says how much of each object a list fetches.
type depth int

const (
	metadataOnly depth = iota
	// detailed decodes a built-in type into its Go type.
	detailed
	// whole keeps everything, untyped.
	whole
)

// detailedTypes are those whose spec or status rules read, largest first so that they start first.
var detailedTypes = []model.Type{
	model.TypePod, model.TypeCRD, model.TypeDeployment, model.TypeEndpointSlice, model.TypeService, model.TypeJob,
	model.TypeNode,
	model.TypeNamespace, model.TypeAPIService, model.TypeMutatingWebhooks, model.TypeValidatingWebhooks,
	model.TypeStatefulSet, model.TypeDaemonSet, model.TypeCronJob, model.TypeDisruptionBudget, model.TypeClaim,
	model.TypeVolume,
	model.TypeRole, model.TypeClusterRole, model.TypeRoleBinding, model.TypeClusterRoleBinding,
	"ValidatingAdmissionPolicy.admissionregistration.k8s.io",
}

// query is a list or a watch of one type.
type query struct {
	resource  model.Resource
	namespace string
	depth     depth
	// name narrows the query to one object.
	name   string
	labels string
	fields []string
}

func depthOf(t model.Type) depth {
	if slices.Contains(detailedTypes, t) {
		return detailed
	}
	return metadataOnly
}

func (q query) options() metav1.ListOptions {
	options := metav1.ListOptions{LabelSelector: q.labels}
	if q.name != "" {
		options.FieldSelector = "metadata.name=" + strings.NewReplacer(`\`, `\\`, `,`, `\,`, `=`, `\=`).Replace(q.name)
	}
	return options
}

func (c *Client) at(request *rest.Request, r model.Resource, namespace string) *rest.Request {
	root := "/apis"
	if r.Type.Group() == "" {
		root = "/api"
	}
	return request.AbsPath(root, r.APIVersion).NamespaceIfScoped(namespace, namespace != "").Resource(r.Plural)
}

func (c *Client) request(q query, options metav1.ListOptions) *rest.Request {
	return c.at(c.protobuf.Get(), q.resource, q.namespace).VersionedParams(&options, clientscheme.ParameterCodec)
}

func (c *Client) page(ctx context.Context, q query, options metav1.ListOptions) (runtime.Object, error) {
	switch q.depth {
	case detailed:
		return c.request(q, options).Do(ctx).Get()
	case whole:
		return c.dynamic.Resource(gvr(q.resource)).Namespace(q.namespace).List(ctx, options)
	default:
		return c.metadata.Resource(gvr(q.resource)).Namespace(q.namespace).List(ctx, options)
	}
}

func (c *Client) watch(ctx context.Context, q query, version string) (watch.Interface, error) {
	options := q.options()
	options.Watch, options.ResourceVersion = true, version
	if q.depth == detailed {
		return c.request(q, options).Watch(ctx)
	}
	return c.metadata.Resource(gvr(q.resource)).Namespace(q.namespace).Watch(ctx, options)
}

// listAs pages through a query. An expired token starts the list again, still paged.
func listAs[T any](
	ctx context.Context, c *Client, q query, convert func(runtime.Object) T,
) (items []T, version string, err error) {
	options := q.options()
	options.Limit = 1000
	if q.resource.Type == model.TypeCRD || q.depth == whole {
		options.Limit = 250
	}
	for restarts := 0; ; {
		page, err := c.page(ctx, q, options)
		if expired := apierrors.IsResourceExpired(err) || apierrors.IsGone(err); expired && restarts < 10 {
			items, options.Continue, restarts = nil, "", restarts+1
			continue
		}
		if err != nil {
			return nil, "", c.doubtAbsence(ctx, q.resource, err)
		}
		listMeta, err := meta.ListAccessor(page)
		if err != nil {
			return nil, "", err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			items = append(items, convert(item))
			return nil
		})
		options.Continue = listMeta.GetContinue()
		if err != nil || options.Continue == "" {
			return items, listMeta.GetResourceVersion(), err
		}
	}
}

func (c *Client) list(ctx context.Context, q query) ([]*model.Object, string, error) {
	previous := &model.Object{}
	return listAs(ctx, c, q, func(item runtime.Object) *model.Object {
		o := describe(q, item)
		// The pods of one workload are listed together, and their labels and annotations would be half of a snapshot.
		if maps.Equal(o.Labels, previous.Labels) {
			o.Labels = previous.Labels
		}
		if maps.Equal(o.Annotations, previous.Annotations) {
			o.Annotations = previous.Annotations
		}
		previous = o
		return o
	})
}

// List returns the objects of a ref's type in its namespace, or everywhere. A type that is not served has none.
func (c *Client) List(ctx context.Context, of model.Ref, fields ...string) ([]*model.Object, error) {
	resource, err := c.resource(ctx, of)
	if err != nil {
		return nil, IgnoreGone(err)
	}
	q := query{
		resource: resource, namespace: of.Namespace, name: of.Name, depth: depthOf(resource.Type), fields: fields,
	}
	if len(fields) > 0 {
		q.depth = whole
	}
	objects, _, err := c.list(ctx, q)
	return objects, IgnoreGone(err)
}
