package helm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	anyrelease "helm.sh/helm/v4/pkg/release"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/history"
	"github.com/meshctl/meshctl/model"
)

const (
	// returnLabel names the state that a rollback went back to.
	returnLabel = "meshctl.io/returns-to"
)

// stamping lets meshctl add to a revision before Helm stores it and acts on it.
type stamping struct {
	driver.Driver
	limits Limits
	amend  func(*release.Release) error
	// exact holds the values of some revisions, by number, without the rounding of Helm's reader.
	exact map[int]Values
}

func (s stamping) Get(key string) (anyrelease.Releaser, error) {
	r, err := s.Driver.Get(key)
	return s.unround(r), err
}

func (s stamping) Update(key string, r anyrelease.Releaser) error {
	return s.Driver.Update(key, s.unround(r))
}

func (s stamping) unround(given anyrelease.Releaser) anyrelease.Releaser {
	if r, _ := given.(*release.Release); r != nil && s.exact[r.Version] != nil {
		r.Config = Merge(nil, s.exact[r.Version])
	}
	return given
}

func (s stamping) Create(key string, given anyrelease.Releaser) error {
	r, known := given.(*release.Release)
	if !known {
		return fmt.Errorf("a release of type %T cannot be stored", given)
	}
	r.Labels = labels.Merge(r.Labels, labels.Set{model.JobLabel: fmt.Sprintf("%s.%d", s.limits.Job, r.Version)})
	delete(r.Labels, returnLabel)
	if s.amend != nil {
		if err := s.amend(r); err != nil {
			return err
		}
	}
	return s.Driver.Create(key, r)
}

// Revision is one stored revision of a release.
type Revision struct {
	history.Revision
	stored *record
}

// ReadRevisions returns all that a release has kept, oldest first.
func ReadRevisions(ctx context.Context, c *cluster.Client, r *model.Release) ([]Revision, error) {
	revisions := make([]Revision, len(r.Records))
	var group errgroup.Group
	group.SetLimit(cluster.Parallel / 2)
	for i, o := range r.Records {
		group.Go(func() error {
			data, err := c.Data(ctx, o.Key())
			if err != nil {
				return fmt.Errorf("read %s: %w", o.Ref, err)
			}
			stored, err := decode(data[recordKey])
			if err != nil {
				return fmt.Errorf("%s %w", o.Ref, err)
			}
			stored.source = o
			revisions[i] = Revision{stored.summary(r), stored}
			return nil
		})
	}
	return revisions, group.Wait()
}

func (stored *record) summary(r *model.Release) history.Revision {
	metadata, marks := stored.Chart.Metadata, stored.source.Labels
	content, _ := json.Marshal([]any{metadata.Version, stored.Config, stored.overlay()})
	revision := history.Revision{
		Release: r.Path(), Number: model.RevisionOf(stored.source), Status: stored.Info.Status.String(),
		Time:  stored.Info.LastDeployed,
		Chart: metadata.Name, ChartVersion: metadata.Version, AppVersion: metadata.AppVersion,
		Description: stored.Info.Description, Digest: fmt.Sprintf("%x", sha256.Sum256(content)),
	}
	if revision.Job = model.JobOf(stored.source); revision.Job != "" {
		revision.ReturnsTo = marks[returnLabel]
	}
	return revision
}

// chart returns what a record holds of its chart, which is enough to judge values but not to render.
func (stored *record) chart(wrapped string) *Chart {
	c := &Chart{
		Origin: stored.Chart.Metadata.Name, metadata: stored.Chart.Metadata, defaults: stored.Chart.Values, plain: true,
	}
	if whole, err := decode(stored.packed); err == nil {
		c.Files = whole.Chart.Files
	}
	for _, dependency := range c.metadata.Dependencies {
		if dependency != nil && dependency.Name == wrapped {
			c.wrapped, c.wrappedKey = &chart.Metadata{AppVersion: c.metadata.AppVersion}, cmp.Or(dependency.Alias,
				wrapped)
		}
	}
	return c
}

// Installed returns a release as it is deployed, to be compared, exported or repeated. It is nil if there is none.
func (records *Records) Installed(
	c *cluster.Client, s *model.Snapshot, profile *model.Profile, target model.Rendering,
) *Deployment {
	d := records.NewDeployment(c, s, target, nil)
	if d.base == nil {
		return nil
	}
	d.Profile, d.Chart = profile, d.base.chart(target.Component.Chart)
	d.Running = d.version()
	return d
}

// Values returns those that the revision was given.
func (r Revision) Values() Values { return r.stored.Config }

// Flatten gives each of some values as text, by its dotted path.
func Flatten(values Values) history.Settings {
	settings := history.Settings{}
	leaves(values, nil, func(path []string, value any) { settings[strings.Join(path, ".")] = fmt.Sprint(value) })
	return settings
}

// RevisionIn reads a copy of a record.
func RevisionIn(holder *unstructured.Unstructured) (history.Revision, error) {
	stored, err := decode(apiobject.Data(holder)[recordKey])
	if err != nil {
		return history.Revision{}, fmt.Errorf("%s %w", apiobject.RefOf(holder), err)
	}
	stored.source = &model.Object{Ref: apiobject.RefOf(holder), Labels: holder.GetLabels()}
	return stored.summary(&model.Release{Namespace: holder.GetNamespace(), Name: holder.GetLabels()["name"]}), nil
}
