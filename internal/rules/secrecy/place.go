// Package secrecy is the one judgement of what is secret, for plans, messages, exported files and printed manifests.
// It takes values and returns values.
package secrecy

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
)

// secretWords end the names of secret values.
const secretWords = `(?:passw(?:or)?d|passphrase|pass|pwd|token|secret|credential|authorization|cookie|keypem|dsn|` +
	`encrypt|(?:api|access|private|licen[sc]e|secret|signing|encryption|gossip|auth|client)[-_]?key)s?`

var (
	secretName = regexp.MustCompile(`(?i)` + secretWords + `$`)
	// harmlessName ends like a secret's, and only refers to one or means something else.
	harmlessName = regexp.MustCompile(`(?i)((existing|pull|external|tls)[-_]?secrets?|bypass|letsencrypt)$`)
	// secretGroup holds nothing but secrets, under any names, beside the fields that groupSetting matches.
	secretGroup  = regexp.MustCompile(`(?i)(tokens|passwords|credentials|api[-_]?keys)$`)
	groupSetting = regexp.MustCompile(`(?i)^key$|(name|namespace|file|path|type|provider|source|ref)$`)
	headerGroup  = regexp.MustCompile(`(?i)(headers|initialMetadata)$`)
	bareFlag     = regexp.MustCompile(`^--?[\w.-]+$`)
	opaqueWord   = regexp.MustCompile(`^[\w+/=.~-]{16,}$`)
)

// Place is where a value stands in some values, an object or a document. The zero value is the top.
type Place struct {
	// Path leads there, as in "env[0].value".
	Path string
	// name is the value's key, or that of its list, or for a variable's value the variable's name.
	// group is the name of what holds it.
	name, group string
	inSecret    bool
}

// Into returns the place of a map's entry.
func (p Place) Into(entries map[string]any, key string) Place {
	next := Place{
		Path: strings.TrimPrefix(p.Path+"."+key, "."), name: key, group: p.name,
		inSecret: p.inSecret || entries["kind"] == "Secret" && (key == "data" || key == "stringData"),
	}
	_, refers := entries["secretName"]
	switch target, isPatch := entries["path"].(string); {
	case key == "value" && apiobject.NameOf(entries) != "":
		next.name = apiobject.NameOf(entries)
	case key == "value" && isPatch && entries["op"] != nil:
		next.name, next.group = path.Base(target), path.Base(path.Dir(target))
	case key == "secretKey" && refers:
		next.name = "key"
	}
	return next
}

// Item returns the place of a list's item. One that follows a flag is that flag's value.
func (p Place) Item(list []any, i int) Place {
	p.Path = fmt.Sprintf("%s[%d]", p.Path, i)
	if text, _ := list[i].(string); i > 0 && !strings.HasPrefix(text, "-") && !strings.HasPrefix(text, "$") {
		if flag, _ := list[i-1].(string); bareFlag.MatchString(flag) && isSecretName(flag) {
			p.name = flag
		}
	}
	return p
}

// Field returns the place of a field of an object, by a path such as "spec.containers[main].env[TOKEN].value".
func Field(kind, fieldPath string) Place {
	names := strings.FieldsFunc(strings.TrimSuffix(fieldPath, "].value"), func(r rune) bool {
		return strings.ContainsRune(".[]", r)
	})
	names = append([]string{"", ""}, names...)
	return Place{
		Path: fieldPath, name: names[len(names)-1], group: names[len(names)-2],
		inSecret: kind == "Secret" && strings.HasPrefix(fieldPath, "data."),
	}
}

// Secret reports whether a scalar is secret for standing here, whatever else is known of it.
func (p Place) Secret(value any) bool {
	switch text := textOf(value); {
	case text == "" || !p.inSecret && (text == "true" || text == "false"):
		return false
	case p.inSecret || isSecretName(p.name):
		return true
	case secretGroup.MatchString(p.group):
		return !groupSetting.MatchString(p.name) && !harmlessName.MatchString(p.name)
	default:
		// Backends call their credential headers anything, so there the look of the value decides.
		return headerGroup.MatchString(p.group) && !groupSetting.MatchString(p.name) && opaqueWord.MatchString(text) &&
			strings.ContainsAny(text, "0123456789")
	}
}

func isSecretName(name string) bool {
	return secretName.MatchString(name) && !harmlessName.MatchString(name)
}

func textOf(value any) string {
	if value == nil {
		return ""
	}
	return strings.TrimSpace(fmt.Sprint(value))
}

// Rewrite copies a tree of maps and lists, and lets replace change each scalar.
func Rewrite(node any, at Place, replace func(at Place, value any) any) any {
	switch node := node.(type) {
	case map[string]any:
		copied := make(map[string]any, len(node))
		for _, key := range slices.Sorted(maps.Keys(node)) {
			copied[key] = Rewrite(node[key], at.Into(node, key), replace)
		}
		return copied
	case []any:
		copied := make([]any, len(node))
		for i, item := range node {
			copied[i] = Rewrite(item, at.Item(node, i), replace)
		}
		return copied
	}
	return replace(at, node)
}

func walk(node any, visit func(at Place, value any)) {
	Rewrite(node, Place{}, func(at Place, value any) any {
		visit(at, value)
		return nil
	})
}
