package helm

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/secrecy"
	"github.com/meshctl/meshctl/model"
)

// repetition is a stored revision that is deployed again, with no chart.
type repetition struct {
	number   int
	manifest string
	// returnsTo is the ID of the state that it belongs to, in a rollback.
	returnsTo string
}

// Return makes the deployment bring back an earlier revision, of the state with some ID.
func (d *Deployment) Return(to Revision, state string) error {
	d.repeat(to.stored)
	d.repeats.returnsTo = state
	return d.keepWebhookCertificates()
}

// Repeat makes the deployment add a revision like the deployed one, for Amend to change.
func (d *Deployment) Repeat() { d.repeat(d.base) }

func (d *Deployment) repeat(stored *record) {
	d.Chart, d.Values, d.Overlay = stored.chart(d.Component.Chart), Merge(nil, stored.Config), stored.overlay()
	d.repeats = &repetition{number: model.RevisionOf(stored.source), manifest: modernise(d.snapshot, stored.Manifest)}
}

// Amend changes the objects of the revision that is repeated.
func (d *Deployment) Amend(edit func(*unstructured.Unstructured) error) (err error) {
	d.repeats.manifest, err = d.rewrite(d.repeats.manifest,
		func(objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
			var errs []error
			for _, o := range objects {
				errs = append(errs, edit(o))
			}
			return objects, errors.Join(errs...)
		})
	return d.masked(err)
}

// Rerender returns what gives a ConfigMap the entries that the recorded chart renders with the amended values.
// An entry that is not as the chart rendered it stays, and so do all if Helm has not recorded the whole chart.
func (d *Deployment) Rerender(ctx context.Context) func(*unstructured.Unstructured) error {
	render := func(values Values) manifest {
		recorded := d.RecordedChart()
		if recorded == nil {
			return nil
		}
		loaded, err := recorded.load()
		if err != nil {
			return nil
		}
		options := d.base.renderings(d.Existing.Revision + 1)[0]
		out, err := d.renderChart(ctx, loaded, values, d.base.overlay(), options)
		if err != nil {
			return nil
		}
		return byKey(out.objects)
	}
	if sameValues(Merge(nil, d.base.Config), d.Values) {
		return func(*unstructured.Unstructured) error { return nil }
	}
	before, after := render(d.base.Config), render(d.Values)
	return func(o *unstructured.Unstructured) error {
		key, changed := apiobject.RefOf(o).Key(), map[string][]byte{}
		held, was := apiobject.Data(o), apiobject.Data(before[key])
		for name, text := range apiobject.Data(after[key]) {
			if key.Type == model.TypeConfigMap && was[name] != nil && !bytes.Equal(text, was[name]) &&
				bytes.Equal(bytes.TrimSpace(held[name]), bytes.TrimSpace(was[name])) {
				changed[name] = text
			}
		}
		return apiobject.SetData(o, changed)
	}
}

// Repeated returns an object of the revision that is repeated, or nil.
func (d *Deployment) Repeated(key model.Key) *unstructured.Unstructured {
	objects, _ := d.parse(d.repeats.manifest)
	return byKey(objects)[key]
}

// keepWebhookCertificates stays with the deployed ones, in Secrets and caBundles alike, if an earlier one is ending.
func (d *Deployment) keepWebhookCertificates() error {
	isWebhooks := func(o *unstructured.Unstructured) bool {
		return len(apiobject.Certificates(o)) > 0 && !d.Profile.Certificates.Any(&model.Object{Ref: apiobject.RefOf(o)})
	}
	earlier, err := d.parse(d.repeats.manifest)
	if err != nil || !slices.ContainsFunc(earlier, func(o *unstructured.Unstructured) bool {
		return isWebhooks(o) && slices.ContainsFunc(apiobject.Certificates(o), func(c *x509.Certificate) bool {
			return c.NotAfter.Before(d.snapshot.Time.AddDate(0, 0, 1))
		})
	}) {
		return d.masked(err)
	}
	deployed := d.storedManifests()[0]
	return d.Amend(func(o *unstructured.Unstructured) error {
		now := deployed[apiobject.RefOf(o).Key()]
		switch {
		case isWebhooks(o) && now == nil:
			return fmt.Errorf("the certificate in %s has ended, and the deployed revision has none to keep",
				apiobject.RefOf(o))
		case isWebhooks(o):
			o.Object["data"] = now.Object["data"]
		case now != nil:
			o.Object, _ = pairScalars(o.Object, now.Object, secrecy.Place{},
				func(at secrecy.Place, value, counterpart any) any {
					if strings.HasSuffix(at.Path, ".caBundle") && counterpart != nil {
						return counterpart
					}
					return value
				}).(Values)
		}
		return nil
	})
}

// deployAgain has Helm roll back to the revision, with the amended manifest and values.
func (d *Deployment) deployAgain(ctx context.Context, limits Limits) error {
	config, guarded, err := d.configure(ctx, limits, func(r *release.Release) error {
		r.Manifest, r.Config = d.repeats.manifest, d.Values
		if d.repeats.returnsTo != "" {
			r.Labels[returnLabel] = d.repeats.returnsTo
		}
		return nil
	})
	if err != nil {
		return err
	}
	if d.base != d.history[0] {
		// A rollback compares only with the newest revision, although it failed.
		guarded.unfinished = append(guarded.unfinished, modernise(d.snapshot, d.base.Manifest))
	}
	return d.rollBack(config, d.repeats.number, limits)
}

// Omit takes objects out of the revision that is repeated.
func (d *Deployment) Omit(keys []model.Key) (err error) {
	d.repeats.manifest, err = d.without(keys, d.repeats.manifest)
	return err
}

// Amended reports whether the revision that is repeated has come to differ from the deployed one.
func (d *Deployment) Amended() bool {
	objects, _ := d.parse(d.repeats.manifest)
	same := func(a, b *unstructured.Unstructured) bool { return sameValues(a.Object, b.Object) }
	return !sameValues(Merge(nil, d.base.Config), d.Values) || !maps.EqualFunc(byKey(objects), d.storedManifests()[0],
		same)
}

// Store turns a copy of the deployed revision's record into that of the amended one.
func (d *Deployment) Store(holder *unstructured.Unstructured, revision int, job string, now time.Time) error {
	if err := ReissueFor(holder, revision, job, now); err != nil {
		return err
	}
	return editRecord(holder, func(known *record) {
		known.Manifest, known.Config, known.configChanged = d.repeats.manifest, d.Values, true
		known.Info.Description = fmt.Sprintf("Revision %d, amended by meshctl", d.repeats.number)
	})
}

// ReissueFor is Reissue for a revision that counts as a job's.
func ReissueFor(holder *unstructured.Unstructured, revision int, job string, now time.Time) error {
	marks := labels.Merge(holder.GetLabels(), labels.Set{model.JobLabel: fmt.Sprintf("%s.%d", job, revision)})
	delete(marks, returnLabel)
	holder.SetLabels(marks)
	holder.SetAnnotations(nil)
	return Reissue(holder, revision, now)
}
