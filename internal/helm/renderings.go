package helm

import (
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// Helm 3 shows templates the defaults that are null, and trims the end of each document. Helm 4 does neither.
// So a chart can render in two ways, and neither is drift.

// renderOptions say under what circumstances a chart is rendered.
type renderOptions struct {
	revision int
	install  bool
	// helm3 shows the null defaults, and trimmed trims.
	helm3, trimmed bool
	// recorded is set for what has been deployed already, and so needs no check against its schema.
	recorded bool
}

// renderings lists the ways in which a revision may have been rendered, the likeliest first.
// The record is no proof: either Helm carries on, and rewrites, the other's revisions.
func (stored *record) renderings(revision int) (all []renderOptions) {
	trimmed := !strings.Contains(stored.Manifest, "\n\n---\n")
	for _, helm3 := range []bool{stored.ApplyMethod == "", stored.ApplyMethod != ""} {
		for _, install := range []bool{revision == 1, revision != 1} {
			all = append(all, renderOptions{
				revision: revision, install: install, helm3: helm3, trimmed: trimmed, recorded: true,
			})
		}
	}
	return all
}

// LeaveHelm3 makes the next Render show what would be deployed, and reports whether the last was Helm 3's instead.
func (d *Deployment) LeaveHelm3() bool {
	d.deploying = d.deploying || (d.options.helm3 || d.options.trimmed) && d.repeats == nil
	return d.deploying
}

// addNullDefaults puts into the values that templates see the null defaults of a chart and its subcharts.
func addNullDefaults(c *chart.Chart, values Values) {
	addNulls(c.Values, values)
	for _, sub := range c.Dependencies() {
		if share, present := values[sub.Name()].(Values); present {
			addNullDefaults(sub, share)
		}
	}
}

func addNulls(defaults, values Values) {
	for key, standard := range defaults {
		value, present := values[key]
		inner, isMap := value.(Values)
		if below, _ := standard.(Values); isMap {
			addNulls(below, inner)
		} else if !present && standard == nil {
			values[key] = nil
		}
	}
}
