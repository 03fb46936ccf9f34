package helm

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/meshctl/meshctl/model"
)

// renderUnasked renders, on first use, the new chart without the request's values.
func (d *Deployment) renderUnasked(ctx context.Context) func() manifest {
	return sync.OnceValue(func() manifest {
		loaded, err := d.Chart.load()
		if err != nil || sameValues(d.Unasked, d.Values) && d.Overlay.same(d.base.overlay()) {
			return nil
		}
		out, err := d.renderChart(ctx, loaded, d.Unasked, d.base.overlay(), d.options)
		if err != nil {
			return nil
		}
		return byKey(out.objects)
	})
}

// renderEarlier renders, on first use, the installed chart as Helm recorded it. Where the stored manifest differs from
// that, a post-renderer changed it. The record has no subcharts, so the new chart's stand in.
func (d *Deployment) renderEarlier(ctx context.Context) func() []manifest {
	return sync.OnceValue(func() (forms []manifest) {
		if d.base == nil {
			return d.renderInstalled(ctx)
		}
		text, err := unpack(d.base.packed)
		for _, asInstall := range []bool{true, false} {
			var stored struct{ Chart chart.Chart }
			loaded, loadErr := d.Chart.load()
			if errors.Join(err, loadErr, json.Unmarshal(text, &stored)) != nil {
				return nil
			}
			stored.Chart.Metadata.Dependencies = loaded.Metadata.Dependencies
			stored.Chart.SetDependencies(loaded.Dependencies()...)
			options := common.ReleaseOptions{
				Revision: model.RevisionOf(d.base.source), IsInstall: asInstall, IsUpgrade: !asInstall,
			}
			out, err := d.renderChart(ctx, &stored.Chart, d.base.Config, d.base.overlay(), options)
			if err != nil {
				return nil
			}
			forms = append(forms, byKey(out.objects))
		}
		return forms
	})
}

// renderInstalled renders the chart of the running version, for an install that has no record.
func (d *Deployment) renderInstalled(ctx context.Context) []manifest {
	if d.Installed == nil {
		return nil
	}
	loaded, err := d.Installed.load()
	if err != nil {
		return nil
	}
	out, err := d.renderChart(ctx, loaded, d.Unasked, d.base.overlay(), d.options)
	if err != nil {
		return nil
	}
	return []manifest{byKey(out.objects)}
}
