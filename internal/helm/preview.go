package helm

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
)

// A plan's renderings are thrown away, and get other template functions than what is installed.

var (
	templateAction = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	varyingCall    = regexp.MustCompile(
		`\b(gen[A-Z]\w*|rand[A-Z]\w*|uuidv4|now|htpasswd|bcrypt|encryptAES|shuffle|keys|tpl)\b`)
)

// previewFunctions gives certificates an ECDSA key, and counts those. Making RSA ones would be half of a plan's time.
// A twin sees another day, hour and minute, so that what depends on the time counts as generated.
func previewFunctions(twin bool) (functions template.FuncMap, keys *int) {
	keys = new(int)
	newKey, _ := sprigFunctions()["genPrivateKey"].(func(string) string)
	functions = certificateFunctions(func() string {
		*keys++
		return newKey("ecdsa")
	})
	functions["deepCopy"] = copyTree
	if twin {
		functions["now"] = func() time.Time { return time.Now().Add(9601*time.Hour + 37*time.Minute + 11*time.Second) }
	}
	return functions, keys
}

// copyTree copies what a template can change. Sprig's own also copies, byte by byte, every file of the chart.
func copyTree(value any) any {
	switch tree := value.(type) {
	case common.Values:
		copied, _ := copyTree(Values(tree)).(Values)
		return common.Values(copied)
	case Values:
		copied := maps.Clone(tree)
		for key, inner := range copied {
			copied[key] = copyTree(inner)
		}
		return copied
	case []any:
		copied := slices.Clone(tree)
		for i, inner := range copied {
			copied[i] = copyTree(inner)
		}
		return copied
	}
	return value
}

// mayVary reports whether two renderings of the chart can differ. A packed subchart cannot be searched, so it may.
func (c *Chart) mayVary() bool {
	return slices.ContainsFunc(c.Files, func(f File) bool {
		return strings.HasSuffix(f.Name, ".tgz") ||
			slices.ContainsFunc(templateAction.FindAll(f.Data, -1), varyingCall.Match)
	})
}
