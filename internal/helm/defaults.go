package helm

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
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
		if inner, isMap := value.(Values); isMap && strings.HasPrefix(key, "_") {
			defaults = Merge(inner, defaults)
		}
	}
	return defaults
}

var imageKey = regexp.MustCompile(`(?i)(^|\.)(tag|digest|[a-z]*image\.version|[a-z]*imageversion)$`)

func pinsImage(path []string, value any) bool {
	text, isText := value.(string)
	fullReference := isText && strings.HasSuffix(strings.ToLower(path[len(path)-1]), "image") && strings.Contains(text[strings.LastIndex(text, "/")+1:], ":")
	return fullReference || value != nil && value != "" && imageKey.MatchString(strings.Join(path, "."))
}

// Departures returns those of the values in force that differ from a chart's defaults, without versions, which the chart decides.
func (c *Chart) Departures(effective Values) Values {
	defaults, departures := unwrapped(c.defaults), Values{}
	leaves(effective, nil, func(path []string, value any) {
		standard, known := knows(defaults, path)
		versioned := pinsImage(path, value) || strings.HasSuffix(strings.ToLower(path[len(path)-1]), "version")
		if !known || versioned || value == nil || sameValues(standard, value) {
			return
		}
		for _, key := range slices.Backward(path) {
			value = Values{key: value}
		}
		departures = Merge(departures, value.(Values)) //nolint:forcetypeassert // The loop above made it.
	})
	return departures
}
