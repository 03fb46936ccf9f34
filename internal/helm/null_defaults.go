package helm

import (
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// Helm 3 shows templates the defaults that are null, and Helm 4 leaves them out. A chart that prints its values,
// or asks whether a key is there, so renders in two ways. Neither is drift.

// renderOptions say under what circumstances a chart is rendered.
type renderOptions struct {
	revision     int
	install      bool
	nullDefaults bool
}

// renderings lists the ways in which a revision may have been rendered, the likeliest first.
func (stored *record) renderings(revision int) (all []renderOptions) {
	byHelm3 := stored.ApplyMethod == ""
	ways := []bool{byHelm3, !byHelm3}
	// A rollback carries on the manifest of whoever wrote the earlier revision.
	if byHelm3 && !strings.HasPrefix(stored.Info.Description, "Rollback") {
		ways = ways[:1]
	}
	for _, nullDefaults := range ways {
		for _, install := range []bool{revision == 1, revision != 1} {
			all = append(all, renderOptions{revision: revision, install: install, nullDefaults: nullDefaults})
		}
	}
	return all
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
