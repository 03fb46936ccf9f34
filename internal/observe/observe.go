// Package observe gathers what rules judge: snapshots, Helm's records, probes, dry runs and access reviews.
// It only reads.
package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Observer looks at one cluster.
type Observer struct {
	Client   *cluster.Client
	Profiles []*model.Profile
}

// Look says what to observe. The zero value is the whole cluster, with a summary of each Helm release.
type Look struct {
	// Types and Namespaces narrow the look, as in cluster.Look.
	Types      func(model.Resource) bool
	Namespaces []string
	// Manifests also keeps the values and manifests of the meshes' releases. NoReleases reads no record at all.
	Manifests, NoReleases bool
	// Fields selects more to read than the usual rules need, and Facts adds what the meshes' facts are about.
	Fields model.Matches
	Facts  bool
}

// Workloads is the look that the rules on health and on proxies need.
var Workloads = Look{Types: cluster.DetailedTypes}

// Starting adds to Workloads what could refuse new pods.
var Starting = Look{Types: func(r model.Resource) bool {
	return cluster.DetailedTypes(r) || r.Type == "ResourceQuota" || r.Type == "LimitRange"
}}

// View is one look at the cluster.
type View struct {
	Inv     *cleanup.Inventory
	Records *helm.Records
}

// Inspect shows the cluster to judge. If that asks for a type which a narrow look left out, its conclusion is void,
// and it is called again with all types. So judge must leave no trace that a second call would repeat.
func (o *Observer) Inspect(ctx context.Context, look Look, judge func(View) error) error {
	fields := cleanup.FieldsToRead(o.Profiles)
	if look.Types != nil {
		fields = cleanup.InjectorFields(o.Profiles)
	}
	if fields = append(fields, look.Fields...); look.Facts {
		fields = append(fields, mesh.FactFields(o.Profiles)...)
	}
	s, err := o.Client.Observe(ctx, cluster.Look{Types: look.Types, Namespaces: look.Namespaces, Fields: fields})
	if err != nil {
		return err
	}
	if !look.NoReleases {
		o.OwnPod().Spare(s)
	}
	v, err := o.understand(ctx, s, look)
	if err != nil {
		return err
	}
	err = judge(v)
	if s.Overreached() {
		look.Types = nil
		return o.Inspect(ctx, look, judge)
	}
	return err
}

// Everything returns a look at the whole cluster, which no rule can overreach.
func (o *Observer) Everything(ctx context.Context) (View, error) { return o.Whole(ctx, Look{}) }

// Whole is Everything for a look that leaves out no type, and reads more.
func (o *Observer) Whole(ctx context.Context, look Look) (whole View, err error) {
	err = o.Inspect(ctx, look, func(v View) error {
		whole = v
		return nil
	})
	return whole, err
}

func (o *Observer) understand(ctx context.Context, s *model.Snapshot, look Look) (View, error) {
	if look.NoReleases {
		return View{Inv: cleanup.NewInventory(s)}, nil
	}
	records, err := helm.ReadReleases(ctx, o.Client, s, func(r *model.Release) bool {
		return look.Manifests && o.isMeshChart(r.Chart)
	})
	v := View{Inv: cleanup.NewInventory(s), Records: records}
	if err != nil || !look.Manifests {
		return v, err
	}
	return v, o.holdFluxSecrets(ctx, v)
}

func (o *Observer) isMeshChart(name string) bool {
	return slices.ContainsFunc(o.Profiles, func(p *model.Profile) bool {
		return slices.ContainsFunc(p.Components, func(c model.Component) bool { return c.Chart == name })
	})
}

// FillGaps reads, in some namespaces, what could not be read across the cluster.
func (o *Observer) FillGaps(ctx context.Context, v View, namespaces []string) (View, error) {
	o.Client.FillGaps(ctx, v.Inv.Snapshot, namespaces, cleanup.FieldsToRead(o.Profiles))
	return o.understand(ctx, v.Inv.Snapshot, Look{})
}

// Profile returns the named mesh's profile, or nil for "".
func (o *Observer) Profile(name string) (*model.Profile, error) {
	var names []string
	for _, p := range o.Profiles {
		if p.Name == name {
			return p, nil
		}
		names = append(names, p.Name)
	}
	if name == "" {
		return nil, nil
	}
	return nil, input.Bad(errors.New(prose.Unknown("mesh", name, names)))
}

// FindMesh returns the named mesh, or else the only one there is, or nil.
func (o *Observer) FindMesh(v View, name string) (*cleanup.Mesh, error) {
	m, err := plan.FindMesh(v.Inv, o.Profiles, name)
	return m, input.Bad(err)
}

// Reading gives a rule the whole objects that it asks for, or nil for one that is not there. If one cannot be read,
// the rule's conclusion is void.
func (o *Observer) Reading(
	ctx context.Context, rule func(whole func(model.Ref) *unstructured.Unstructured),
) (err error) {
	rule(func(ref model.Ref) *unstructured.Unstructured {
		object, failure := o.Client.Fetch(ctx, ref)
		if cluster.IgnoreGone(failure) != nil && err == nil {
			err = fmt.Errorf("read %s: %w", ref, failure)
		}
		return object
	})
	return err
}
