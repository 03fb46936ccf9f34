package observe

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/jobs/canary"
	"github.com/meshctl/meshctl/internal/rules/history"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/model"
)

// AddReleases gives a canary's snapshot what Helm's records hold. given are the request's values, by component.
func (o *Observer) AddReleases(
	ctx context.Context, v View, s *canary.Snapshot, job canary.Job, given map[string]helm.Values,
) error {
	s.Values, s.History = map[string]history.Settings{}, map[string][]canary.Revision{}
	for _, part := range s.Mesh.Parts {
		if part.Release == nil {
			continue
		}
		path := part.Release.Path()
		values, _ := v.Records.Settings(part.Release)
		flatten := func(values helm.Values) history.Settings {
			settings, name := helm.Flatten(values), s.Mesh.Profile.Revisions.Value
			// A wrapper has the revision under the name of the chart that it wraps.
			if named := settings[part.Component.Chart+"."+name]; part.Wrapped && named != "" {
				settings[name] = named
			}
			return settings
		}
		s.Values[path] = flatten(values)
		if len(s.Values[path].Differing(flatten(helm.Merge(values, given[part.Component.Name])))) > 0 {
			s.Unapplied = append(s.Unapplied, path)
		}
		if !job.Returning() && part.Role() != model.RoleControlPlane || job.Back && part.Role() == model.RoleCRDs {
			continue
		}
		revisions, err := helm.ReadRevisions(ctx, o.Client, part.Release)
		if err != nil {
			return err
		}
		for _, r := range revisions {
			s.History[path] = append(s.History[path], canary.Revision{
				Revision: r.Revision, Values: flatten(r.Values()),
			})
		}
	}
	return o.addPredecessor(ctx, s, job)
}

func (o *Observer) addPredecessor(ctx context.Context, s *canary.Snapshot, job canary.Job) error {
	old := canary.Plane(s.Mesh, job.From)
	switch {
	case old == nil || old.Release == nil || job.Back:
	case job.Returns != nil:
		kept, err := o.Predecessor(ctx, s.Inv, old)
		if kept == nil {
			return err
		}
		s.Predecessor = kept.Record
		return helm.ReissueFor(kept.Record, kept.Number, s.ID, s.Inv.Time)
	default:
		for _, record := range old.Release.Records {
			if model.RevisionOf(record) == job.Origin(*s, old).Number {
				whole, err := o.Client.Fetch(ctx, record.Ref)
				if err == nil {
					s.Predecessor = undo.Restorable(whole, false)
				}
				return cluster.IgnoreGone(err)
			}
		}
	}
	return nil
}

// Retired is the release that a canary has removed, as it was before.
type Retired struct {
	history.Revision
	Record *unstructured.Unstructured
	// Name is that of its control plane's revision, and By the canary's ID.
	Name, By string
}

// Predecessor returns the release that a control plane has replaced, or nil.
func (o *Observer) Predecessor(ctx context.Context, inv *cleanup.Inventory, plane *cleanup.Part) (*Retired, error) {
	if inv.Get(canary.PredecessorOf(plane).Key()) == nil {
		return nil, nil
	}
	secret, err := o.Client.Fetch(ctx, canary.PredecessorOf(plane))
	if err != nil {
		return nil, cluster.IgnoreGone(err)
	}
	r := &Retired{}
	if r.Record, r.Name, r.By, err = canary.ReadPredecessor(secret); err != nil {
		return nil, err
	}
	r.Revision, err = helm.RevisionIn(r.Record)
	return r, err
}
