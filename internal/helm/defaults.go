package helm

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/rules/quirks"
)

func sameValues(a, b any) bool {
	first, _ := json.Marshal(a)
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// leaves visits each value that is not a map, in order of path.
func leaves(values Values, path []string, visit func(path []string, value any)) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if inner, isMap := values[key].(Values); isMap {
			leaves(inner, append(slices.Clone(path), key), visit)
		} else {
			visit(append(slices.Clone(path), key), values[key])
		}
	}
}

// knows reports whether defaults have a key. An empty map takes any key below it.
func knows(defaults Values, path []string) (value any, known bool) {
	for _, key := range path {
		if value, known = defaults[key]; !known {
			return nil, false
		}
		if defaults, _ = value.(Values); len(defaults) == 0 {
			break
		}
	}
	return value, true
}

// unwrapped returns a chart's defaults with any that it keeps under a private top-level key moved up.
func unwrapped(defaults Values) Values {
	for key, value := range defaults {
		if inner, isMap := value.(Values); isMap && quirks.HidesDefaults(key) {
			defaults = Merge(inner, defaults)
		}
	}
	return defaults
}

var imageKey = regexp.MustCompile(`(?i)(^|\.)(tag|digest|[a-z]*image\.version|[a-z]*imageversion)$`)

func pinsImage(path []string, value any) bool {
	text, isText := value.(string)
	fullReference := isText && strings.HasSuffix(strings.ToLower(path[len(path)-1]), "image") &&
		strings.Contains(text[strings.LastIndex(text, "/")+1:], ":")
	return fullReference || value != nil && value != "" && imageKey.MatchString(strings.Join(path, "."))
}

// Departures returns those of the values in force that differ from a chart's defaults.
// It leaves out what the chart has no use for, and the running version, which the chart decides.
func (c *Chart) Departures(effective Values, running string) Values {
	defaults := unwrapped(c.defaults)
	return filter(effective, func(path []string, value any) bool {
		standard, known := knows(defaults, path)
		if !known {
			// Charts leave many values without a default, such as a component's resources.
			return value != nil && c.mentions(`\b`+regexp.QuoteMeta(path[0])+`\b`) && !isVersion(path, value, running)
		}
		// An image with numbers of its own cannot be told from an older chart's default.
		olderDefault := pinsImage(path, value) && running != c.AppVersion() && standard != ""
		return value != nil && !sameValues(standard, value) && !isVersion(path, value, running) && !olderDefault
	})
}

// isVersion reports whether a value only repeats the version that is running.
func isVersion(path []string, value any, running string) bool {
	return value == running && (pinsImage(path, value) ||
		strings.HasSuffix(strings.ToLower(path[len(path)-1]), "version"))
}

// WithoutVersion returns recorded values without those that would hold the mesh at the running version.
func WithoutVersion(values Values, running string) Values {
	return filter(values, func(path []string, value any) bool { return !isVersion(path, value, running) })
}

func filter(values Values, keep func(path []string, value any) bool) Values {
	kept := Values{}
	leaves(values, nil, func(path []string, value any) {
		if keep(path, value) {
			kept = Merge(kept, nested(path, value))
		}
	})
	return kept
}

func nested(path []string, value any) Values {
	if len(path) > 1 {
		value = nested(path[1:], value)
	}
	return Values{path[0]: value}
}
