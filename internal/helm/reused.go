package helm

import (
	"encoding/json"
	"slices"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// deployedValues returns all that makes the deployed revision differ from a plain install of its chart, as it was
// before a registry changed any of it.
func (d *Deployment) deployedValues() Values { return Merge(d.reusedDefaults(), d.base.userValues()) }

// reusedDefaults returns the defaults in which the deployed revision's copy of a chart departs from the real one.
// "helm upgrade --reuse-values" puts the earlier chart's defaults, and the earlier values, in place of the new chart's.
func (d *Deployment) reusedDefaults() Values {
	reused := Values{}
	if withoutBuild(d.base.Chart.Metadata.Version) != withoutBuild(d.Chart.Version()) || d.Chart.wrapped != nil {
		return reused
	}
	recorded := withoutHidden(d.base.Chart.Values)
	leaves(withoutHidden(d.Chart.defaults), nil, func(path []string, standard any) {
		for end := 1; end <= len(path) && standard != nil; end++ {
			held, found, _ := unstructured.NestedFieldNoCopy(recorded, path[:end]...)
			if _, isMap := held.(Values); found && isMap && end < len(path) {
				continue
			}
			if _, given, _ := unstructured.NestedFieldNoCopy(d.base.Config, path[:end]...); !given &&
				!sameValues(held, standard) {
				reused = Merge(reused, nested(path[:end], held))
			}
			break
		}
	})
	return reused
}

// RecordedChart returns the chart that the deployed revision holds a copy of. It is nil if the chart has
// dependencies, which Helm does not record.
func (d *Deployment) RecordedChart() *Chart {
	var stored struct {
		Chart struct {
			Metadata, Values json.RawMessage
			Templates, Files []File
		}
	}
	text, err := unpack(d.base.packed)
	if err != nil || json.Unmarshal(text, &stored) != nil || len(d.base.subcharts()) > 0 {
		return nil
	}
	c := &Chart{Origin: "of release " + d.Path(), Files: slices.Concat([]File{
		{Name: chartutil.ChartfileName, Data: stored.Chart.Metadata},
		{Name: chartutil.ValuesfileName, Data: stored.Chart.Values},
	}, stored.Chart.Templates, stored.Chart.Files)}
	if c.Open() != nil {
		return nil
	}
	return c
}
