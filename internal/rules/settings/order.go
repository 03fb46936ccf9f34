package settings

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ReordersPods reports whether a write moves an item within a list of a workload's template. That changes no field,
// and still replaces the pods.
func ReordersPods(live, after *unstructured.Unstructured) bool {
	strategy, _, _ := unstructured.NestedString(after.Object, "spec", "updateStrategy", "type")
	was, _, _ := unstructured.NestedFieldNoCopy(live.Object, "spec", "template")
	now, _, _ := unstructured.NestedFieldNoCopy(after.Object, "spec", "template")
	return strategy != "OnDelete" && reordered(was, now)
}

func reordered(was, now any) bool {
	switch was := was.(type) {
	case map[string]any:
		now, _ := now.(map[string]any)
		for key, value := range was {
			if reordered(value, now[key]) {
				return true
			}
		}
	case []any:
		now, _ := now.([]any)
		return len(was) == len(now) && !slices.EqualFunc(was, now, func(a, b any) bool {
			return itemName(a) == itemName(b) && !reordered(a, b)
		})
	}
	return false
}

// itemName is a scalar's text, or the first key that names a map. It is empty for a map that has none.
func itemName(item any) string {
	content, isMap := item.(map[string]any)
	if !isMap {
		return fmt.Sprint(item)
	} else if at := slices.IndexFunc(itemKeys, func(key string) bool { return content[key] != nil }); at >= 0 {
		return fmt.Sprint(content[itemKeys[at]])
	}
	return ""
}
