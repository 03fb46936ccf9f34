package cleanup

import (
	_ "embed"
	"strings"
	"sync"

	"github.com/meshctl/meshctl/model"
)

//go:embed platform.txt
var platformList string

var platformObjects = sync.OnceValue(func() model.Matches {
	var matches model.Matches
	for line := range strings.Lines(platformList) {
		if fields := strings.Fields(line); len(fields) == 2 && !strings.HasPrefix(line, "#") {
			matches = append(matches, model.Match{Kind: model.Pattern(fields[0]), Name: model.Pattern(fields[1])})
		}
	}
	return matches
})

// furniture reports whether the object is one that platforms put into every namespace, or that the user named.
func furniture(o *model.Object, ignored model.Matches) bool {
	// OLM copies each cluster-wide operator's description into all namespaces.
	copiedByOLM := o.Kind == "ClusterServiceVersion" && o.Labels["olm.copiedFrom"] != ""
	return copiedByOLM || platformObjects().Any(o) || ignored.Any(o)
}

// systemNamespace reports whether a namespace stays under any flag.
func systemNamespace(name string) bool {
	return name == "default" || strings.HasPrefix(name, "kube-")
}
