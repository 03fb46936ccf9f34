package helm

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/model"
)

// clusterNames are the names that software registers at run time, with no mark of its release.
type clusterNames struct{ drivers, taints []string }

func namesIn(s *model.Snapshot) clusterNames {
	var names clusterNames
	add := func(list *[]string, name string) {
		domain, _, _ := strings.Cut(name, "/")
		if name != "" && !model.Pattern("kubernetes.io|*.kubernetes.io").Matches(domain) &&
			!slices.Contains(*list, name) {
			*list = append(*list, name)
		}
	}
	for _, o := range s.OfType(model.TypeVolume) {
		add(&names.drivers, o.Volume.Driver)
		add(&names.drivers, o.Volume.Provisioner)
	}
	for _, o := range s.OfType(model.TypeNode) {
		for _, taint := range o.Node.Taints {
			add(&names.taints, taint)
		}
	}
	return names
}

var (
	volumeKind = regexp.MustCompile(`(?m)^kind: *["']?PersistentVolume(Claim)?\b`)
	// imageField has a registry's host in it, which can be spelled like a driver.
	imageField = regexp.MustCompile(`image"?: *\S+`)
	// startupTaint matches the taints that wait for an agent. Any software may tolerate the others.
	startupTaint = regexp.MustCompile(`(?i)not-?ready|readiness|start-?up|uninitiali[sz]ed`)
)

// mentions returns the names that a manifest uses as its own: not a driver in a volume, nor a taint that it merely
// tolerates.
func mentions(manifest string, wanted clusterNames) (found []string) {
	for _, driver := range wanted.drivers {
		if strings.Contains(manifest, driver) && slices.ContainsFunc(documents(manifest), func(doc string) bool {
			return !volumeKind.MatchString(doc) &&
				wholeName("", driver).MatchString(imageField.ReplaceAllString(doc, ""))
		}) {
			found = append(found, driver)
		}
	}
	for _, taint := range wanted.taints {
		if !strings.Contains(manifest, taint) {
			continue
		}
		uses := len(wholeName("", taint).FindAllStringIndex(manifest, -1))
		tolerations := len(wholeName(`[\s{,"]key"?: *"?`, taint).FindAllStringIndex(manifest, -1))
		if uses > 0 && startupTaint.MatchString(taint) ||
			uses > tolerations && strings.Contains(taint, "/") && !isLabelToo(manifest, taint) {
			found = append(found, taint)
		}
	}
	return found
}

// isLabelToo recognises a node pool, which is selected by a label of the same name as its taint.
func isLabelToo(manifest, taint string) bool {
	return strings.Contains(manifest, taint+":") || strings.Contains(manifest, taint+`":`)
}

// wholeName matches a name after a prefix or, without one, where it is no part of a longer name.
// It may be a folder in a path.
func wholeName(prefix, name string) *regexp.Regexp {
	return regexp.MustCompile(cmp.Or(prefix, `(^|[^\w.-])`) + regexp.QuoteMeta(name) + `($|[^\w.-])`)
}
