// Package images finds the container images in charts' values and manifests, and sends them to a mirror.
// It takes values and returns values.
package images

import (
	"regexp"
	"strings"

	"github.com/meshctl/meshctl/internal/rules/quirks"
)

func isHost(segment string) bool { return strings.ContainsAny(segment, ".:") || segment == "localhost" }

// Mirror gives an image another host, and keeps the rest of its path.
func Mirror(image, registry string) string {
	host, rest, hasPath := strings.Cut(image, "/")
	switch {
	case image == "" || quirks.AsksForProxy(image) || strings.HasPrefix(image, registry+"/"):
		return image
	case !hasPath:
		return registry + "/library/" + image
	case isHost(host):
		return registry + "/" + rest
	}
	return registry + "/" + image
}

// mirrorPrefix is Mirror for what a chart puts before an image's name.
func mirrorPrefix(prefix, registry string) string {
	return strings.TrimSuffix(Mirror(strings.TrimSuffix(prefix, "/")+"/", registry), "/")
}

var (
	prefixKey = regexp.MustCompile(`^(hub|registry|[a-z]+Registry)$`)
	imageKey  = regexp.MustCompile(`^image([A-Z]\w*)?$|Image$`)
	// reference is what an image's name can look like. It tells one from a template, a path or an address.
	reference = regexp.MustCompile(`^[a-z0-9][\w.-]*(:\d+)?(/[\w.-]+)*/?(:[\w.+-]+)?(@\w+:\w+)?$`)
)

// MirroredValue returns what a chart's value must be for its images to come from a registry.
// Most values stay as they are. hasPrefix says whether the chart has any value that goes before its images' names.
func MirroredValue(path []string, value, registry string, hasPrefix bool) string {
	key := path[len(path)-1]
	host, _, hasPath := strings.Cut(value, "/")
	underImage := len(path) > 1 && imageKey.MatchString(path[len(path)-2])
	switch {
	case !reference.MatchString(value):
	case IsPrefix(path):
		return mirrorPrefix(value, registry)
	case hasPath && imageKey.MatchString(key),
		hasPath && underImage && (key == "name" || key == "repository") && (isHost(host) || !hasPrefix):
		return Mirror(value, registry)
	}
	return value
}

// IsPrefix reports whether a chart's value is one that goes before the names of images.
func IsPrefix(path []string) bool {
	key := path[len(path)-1]
	return prefixKey.MatchString(key) && (key != "registry" || len(path) < 3 || imageKey.MatchString(path[len(path)-2]))
}
