package helm

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/meshctl/meshctl/model"
)

// renderUnasked renders, on first use, the new chart without the request's values.
func (d *Deployment) renderUnasked(ctx context.Context) func() manifest {
	return sync.OnceValue(func() manifest {
		loaded, err := d.Chart.load()
		if err != nil || sameValues(d.Unasked, d.Values) && d.Overlay.same(d.earlierOverlay()) {
			return nil
		}
		out, err := d.renderChart(ctx, loaded, d.Unasked, d.earlierOverlay(), d.options)
		if err != nil {
			return nil
		}
		return byKey(out.objects)
	})
}

func (d *Deployment) earlierOverlay() Overlay {
	if recorded := d.base.overlay(); !recorded.empty() {
		return recorded
	}
	return d.DeployedWith
}

// renderEarlier renders, on first use, the installed chart as Helm recorded it. Where the stored manifest differs from
// that, a post-renderer changed it. The record has no subcharts, so the new chart's stand in.
func (d *Deployment) renderEarlier(ctx context.Context) func() []manifest {
	return sync.OnceValue(func() (forms []manifest) {
		if d.base == nil {
			return d.renderInstalled(ctx)
		}
		text, err := unpack(d.base.packed)
		ways := d.base.renderings(model.RevisionOf(d.base.source))
		forms = make([]manifest, len(ways))
		var group errgroup.Group
		for i, options := range ways {
			group.Go(func() error {
				var stored struct{ Chart chart.Chart }
				loaded, loadErr := d.Chart.load()
				if err := errors.Join(err, loadErr, json.Unmarshal(text, &stored)); err != nil {
					return err
				}
				stored.Chart.Metadata.Dependencies = loaded.Metadata.Dependencies
				stored.Chart.SetDependencies(loaded.Dependencies()...)
				out, err := d.renderChart(ctx, &stored.Chart, d.base.Config, d.earlierOverlay(), options)
				if err == nil {
					forms[i] = byKey(out.objects)
				}
				return err
			})
		}
		// A chart can need one Helm's way with null.
		_ = group.Wait()
		return slices.DeleteFunc(forms, func(form manifest) bool { return form == nil })
	})
}

// renderInstalled renders the chart of the running version, for an install that has no record.
func (d *Deployment) renderInstalled(ctx context.Context) (forms []manifest) {
	if d.Installed == nil {
		return nil
	}
	options := d.options
	for _, options.helm3 = range []bool{true, false} {
		options.trimmed = options.helm3
		loaded, err := d.Installed.load()
		if err != nil {
			return nil
		}
		out, err := d.renderChart(ctx, loaded, d.Unasked, d.earlierOverlay(), options)
		if err != nil {
			return nil
		}
		forms = append(forms, byKey(out.objects))
	}
	return forms
}
