package helm

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/settings"
	"github.com/meshctl/meshctl/model"
)

// shortestSecret keeps words such as "true" from being masked wherever they occur.
const shortestSecret = 6

const generated = "(generated)"

var (
	sensitiveName = regexp.MustCompile(
		`(?i)(passw(or)?d|passphrase|token|secret|credentials?|(api|access|private|licen[sc]e|secret)[-_]?key|` +
			`keypem|authorization|cabundle)$`)
	// sensitiveText finds PEM blocks, plain or in base64, and passwords in addresses and in embedded settings.
	sensitiveText = regexp.MustCompile(
		`(?s:-----BEGIN [A-Z ]+-----.*?-----END [A-Z ]+-----)|LS0tLS1CRUdJTi[A-Za-z0-9+/=]*|://[^/@\s:]+:[^/@\s]+@|` +
			`(?i:(?:passw(?:or)?d|token|secret|api[-_]?key)"?\s*[:=] ?"?[^\s",]{6,})`)
)

// mask hides secret values. Each gets a number, so that a diff shows that one changed without showing how.
type mask struct {
	secrets []string
	numbers map[string]int
}

func (m *mask) learn(secret string) {
	secret = strings.TrimSpace(secret)
	if len(secret) >= shortestSecret && !slices.Contains(m.secrets, secret) {
		m.secrets = append(m.secrets, secret, base64.StdEncoding.EncodeToString([]byte(secret)))
		slices.SortFunc(m.secrets, func(a, b string) int { return len(b) - len(a) })
	}
}

func (m *mask) learnValues(values Values) {
	leaves(values, nil, func(path []string, value any) {
		if text, isText := value.(string); isText && sensitiveName.MatchString(path[len(path)-1]) {
			m.learn(text)
		}
	})
}

func (m *mask) learnSecrets(objects []*unstructured.Unstructured) {
	for _, o := range objects {
		if o.GetKind() != "Secret" {
			continue
		}
		plain, _, _ := unstructured.NestedStringMap(o.Object, "stringData")
		encoded, _, _ := unstructured.NestedStringMap(o.Object, "data")
		for _, value := range plain {
			m.learn(value)
		}
		for _, value := range encoded {
			decoded, _ := base64.StdEncoding.DecodeString(value)
			m.learn(string(decoded))
		}
	}
}

func (m *mask) hide(secret string) string {
	if m.numbers == nil {
		m.numbers = map[string]int{}
	}
	secret = strings.Join(strings.Fields(secret), "")
	if m.numbers[secret] == 0 {
		m.numbers[secret] = len(m.numbers) + 1
	}
	return fmt.Sprintf("(masked %d)", m.numbers[secret])
}

func (m *mask) text(text string) string {
	text = sensitiveText.ReplaceAllStringFunc(text, m.hide)
	for _, secret := range m.secrets {
		if strings.Contains(text, secret) {
			text = strings.ReplaceAll(text, secret, m.hide(secret))
		}
	}
	return text
}

// scrub copies a value with its secrets masked.
// now and twin are the same place in two fresh renderings: where they differ, it is generated.
func (m *mask) scrub(value, now, twin any, secret bool) any {
	switch v := value.(type) {
	case Values:
		nowMap, _ := now.(Values)
		twinMap, _ := twin.(Values)
		name, _ := v["name"].(string)
		scrubbed := Values{}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			_, isText := v[key].(string)
			inSecret := v["kind"] == "Secret" && (key == "data" || key == "stringData")
			named := isText && (sensitiveName.MatchString(key) || key == "value" && sensitiveName.MatchString(name))
			scrubbed[key] = m.scrub(v[key], nowMap[key], twinMap[key], secret || inSecret || named)
			if isText && strings.HasPrefix(key, "checksum/") {
				// It sums up objects that have diffs of their own, or certificates that only the first rendering
				// generated.
				scrubbed[key] = generated
			}
		}
		return scrubbed
	case []any:
		item := func(list any, i int) any {
			if items, _ := list.([]any); i < len(items) {
				return items[i]
			}
			return nil
		}
		scrubbed := make([]any, len(v))
		for i := range v {
			scrubbed[i] = m.scrub(v[i], item(now, i), item(twin, i), secret)
		}
		return scrubbed
	}
	switch text, isText := value.(string); {
	case twin != nil && !sameValues(now, twin):
		return generated
	case secret && value != nil && value != "":
		return m.hide(fmt.Sprint(value))
	case isText:
		return m.text(text)
	}
	return value
}

// diff compares two forms of an object. twin, which may be nil, is a second rendering of now.
func (m *mask) diff(was, now, twin *unstructured.Unstructured) string {
	if sameValues(was.Object, now.Object) {
		return ""
	}
	if now.GetKind() == model.TypeCRD.Kind() && sameValues(was.Object["spec"], now.Object["spec"]) {
		// Most upgrades only relabel a CRD, and its schema is large.
		was, now = withoutSpec(was), withoutSpec(now)
	}
	var second any
	if twin != nil {
		second = twin.Object
	}
	text := func(o *unstructured.Unstructured) string {
		encoded, _ := yaml.Marshal(m.scrub(o.Object, now.Object, second, false))
		return string(encoded)
	}
	before, after := text(was), text(now)
	unified, err := udiff.ToUnified("", "", before, udiff.Lines(before, after), 1)
	if err != nil || unified == "" {
		return ""
	}
	_, hunks, _ := strings.Cut(unified, "@@")
	return "@@" + hunks
}

func withoutSpec(o *unstructured.Unstructured) *unstructured.Unstructured {
	content := maps.Clone(o.Object)
	delete(content, "spec")
	return &unstructured.Unstructured{Object: content}
}

// change words a field's value now, and what it would or should be. A Secret's are never shown.
func (m *mask) change(of model.Ref, c settings.Change, modal string) string {
	const longest = 80
	secret := of.Kind == "Secret" && strings.HasPrefix(c.Path, "data.") ||
		slices.ContainsFunc(strings.FieldsFunc(c.Path, func(r rune) bool { return strings.ContainsRune(".[]", r) }),
			sensitiveName.MatchString)
	word := func(value *string) string {
		switch {
		case value == nil:
			return "unset"
		case *value == settings.Listed:
			return *value
		case secret:
			return m.hide(*value)
		}
		text := []rune(m.text(*value))
		if len(text) > longest {
			text = append(text[:longest], '…')
		}
		return strconv.Quote(string(text))
	}
	path := c.Path
	if secret && strings.Contains(path, "[") &&
		(ptr.Deref(c.Was, "") == settings.Listed || ptr.Deref(c.Now, "") == settings.Listed) {
		path = path[:strings.LastIndex(path, "[")] + "[…]"
	}
	return fmt.Sprintf("%s is %s, and %s be %s", m.text(path), word(c.Was), modal, word(c.Now))
}
