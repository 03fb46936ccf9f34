package helm

import (
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/quirks"
)

// At returns the value at a path, or nil.
func At(values Values, path []string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(values, path...)
	return value
}

// Unset removes a value, and the maps that this leaves empty.
func Unset(values Values, path []string) {
	if len(path) == 0 {
		return
	}
	inner, isMap := values[path[0]].(Values)
	if len(path) > 1 && (!isMap || len(inner) == 0) {
		return
	}
	if Unset(inner, path[1:]); len(path) == 1 || len(inner) == 0 {
		delete(values, path[0])
	}
}

// withoutHidden returns a chart's defaults with those under a private key moved up, and without that key.
func withoutHidden(defaults Values) Values {
	defaults = Merge(nil, unwrapped(defaults))
	maps.DeleteFunc(defaults, func(key string, _ any) bool { return quirks.HidesDefaults(key) })
	return defaults
}

// defaultsFor returns the defaults that the chart has with some values, which can choose among them.
func (c *Chart) defaultsFor(values Values) Values {
	defaults := withoutHidden(c.defaults)
	for _, name := range quirks.DefaultsFiles(func(path string) string { return Text(values, path) }) {
		for _, file := range c.Files {
			if file.Name == name {
				more, _ := common.ReadValues(file.Data)
				defaults = Merge(defaults, more)
			}
		}
	}
	return defaults
}

// minimal returns values without those that only repeat the chart's defaults.
func (c *Chart) minimal(values Values) Values { return without(values, c.defaultsFor(values)) }

func without(values, defaults Values) Values {
	kept := Values{}
	for key, value := range values {
		standard, known := defaults[key]
		inner, isMap := value.(Values)
		below, belowIsMap := standard.(Values)
		if isMap && belowIsMap {
			if inner = without(inner, below); len(inner) > 0 {
				kept[key] = inner
			}
		} else if !known || !sameValues(value, standard) {
			kept[key] = value
		}
	}
	return kept
}

// Over lays a file's values over those that the profile implies. A null takes an implied value back.
func Over(implied, given Values) Values {
	merged := Merge(implied, given)
	leaves(implied, nil, func(path []string, _ any) {
		if value, found, _ := unstructured.NestedFieldNoCopy(given, path...); found && value == nil {
			Unset(merged, path)
		}
	})
	return merged
}

// differingValues names the values in which two sets differ, once defaults are set aside.
func (c *Chart) differingValues(a, b Values) (paths []string) {
	var visit func(a, b any, path string)
	visit = func(a, b any, path string) {
		first, firstIsMap := a.(Values)
		second, secondIsMap := b.(Values)
		if len(first)+len(second) == 0 || !firstIsMap && a != nil || !secondIsMap && b != nil {
			paths = append(paths, path)
			return
		}
		for _, key := range slices.Sorted(maps.Keys(Merge(first, second))) {
			_, inFirst := first[key]
			if _, inSecond := second[key]; inFirst != inSecond || !sameValues(first[key], second[key]) {
				visit(first[key], second[key], strings.TrimPrefix(path+"."+key, "."))
			}
		}
	}
	if a, b = c.minimal(a), c.minimal(b); !sameValues(a, b) {
		visit(a, b, "")
	}
	return paths
}
