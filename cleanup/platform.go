package cleanup

import (
	_ "embed"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/meshctl/meshctl/model"
)

//go:embed platform.txt
var platformList string

// platformObject is a line of the list. domain is set if the name alone is not enough.
type platformObject struct {
	model.Match
	platform, domain string
}

var platformObjects = sync.OnceValue(func() (objects []platformObject) {
	platform := ""
	for line := range strings.Lines(platformList) {
		if fields := strings.Fields(line); strings.HasPrefix(line, "#") {
			platform = line
		} else if len(fields) >= 2 {
			match := model.Match{Kind: model.Pattern(fields[0]), Name: model.Pattern(fields[1])}
			objects = append(objects, platformObject{
				Match: match, platform: platform, domain: strings.Join(fields[2:], ""),
			})
		}
	}
	return objects
})

// madeByPlatform reports whether the object is one that platforms put into every namespace.
func (inv *Inventory) madeByPlatform(o *model.Object) bool {
	// OLM copies each cluster-wide operator's description into all namespaces.
	copiedByOLM := o.Kind == "ClusterServiceVersion" && o.Labels["olm.copiedFrom"] != ""
	return copiedByOLM || slices.ContainsFunc(platformObjects(), func(p platformObject) bool {
		return p.Matches(o) && (p.domain == "" || inv.onPlatform(p, o))
	})
}

// onPlatform looks for a platform's APIs, its marks on an object or its namespace, or another object that only it
// makes.
func (inv *Inventory) onPlatform(p platformObject, o *model.Object) bool {
	inDomain := func(name string) bool { return strings.Contains("."+name, "."+p.domain+"/") }
	marked := func(o *model.Object) bool {
		return o != nil && slices.ContainsFunc(slices.Collect(maps.Keys(o.Annotations)), inDomain)
	}
	return slices.ContainsFunc(inv.APIVersions, inDomain) || marked(o) || marked(inv.Namespace(o.Namespace)) ||
		slices.ContainsFunc(platformObjects(), func(other platformObject) bool {
			return other.platform == p.platform && other.domain == "" &&
				slices.ContainsFunc(inv.In(o.Namespace), other.Matches)
		})
}

// systemNamespace reports whether a namespace stays under any flag.
func systemNamespace(name string) bool {
	return name == "default" || strings.HasPrefix(name, "kube-")
}
