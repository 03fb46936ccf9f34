package helm

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/rules/secrecy"
	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/model"
)

const generated = "(generated)"

// pemBlock matches certificates too, which are no secret but would fill a plan.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]+-----.*?-----END [A-Z ]+-----`)

// mask hides secret values. Each gets a number, so that a diff shows that one changed without showing how.
type mask struct {
	secrecy.Judge
	mu      sync.Mutex
	numbers map[string]int
}

// learnRelease shows the judge what the user gives a release.
func (m *mask) learnRelease(values Values, overlay Overlay) {
	m.LearnValues(values)
	for _, p := range overlay.Patches {
		m.LearnValues(p.content())
	}
}

func (m *mask) hide(secret string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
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
	return pemBlock.ReplaceAllStringFunc(m.Hide(text, m.hide), m.hide)
}

// scrub copies a value with its secrets masked.
// now and twin are the same place in two fresh renderings: where they differ, it is generated.
func (m *mask) scrub(value, now, twin any, at secrecy.Place) any {
	switch v := value.(type) {
	case Values:
		nowMap, _ := now.(Values)
		twinMap, _ := twin.(Values)
		scrubbed := Values{}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			scrubbed[key] = m.scrub(v[key], nowMap[key], twinMap[key], at.Into(v, key))
			if _, isText := v[key].(string); isText && strings.HasPrefix(key, "checksum/") {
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
			scrubbed[i] = m.scrub(v[i], item(now, i), item(twin, i), at.Item(v, i))
		}
		return scrubbed
	}
	switch text, isText := value.(string); {
	case twin != nil && !sameValues(now, twin):
		return generated
	case at.Secret(value):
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
		encoded, _ := yaml.Marshal(m.scrub(o.Object, now.Object, second, secrecy.Place{}))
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
	worded := m.setting(of, c)
	return fmt.Sprintf("%s is %s, and %s be %s", worded.Path, worded.Old, modal, worded.New)
}

func (m *mask) setting(of model.Ref, c settings.Change) model.SettingChange {
	const longest = 80
	at := secrecy.Field(of.Kind, c.Path)
	// Of two long texts, the start is shown only as far back as the line in which they first differ.
	was, now := []rune(m.text(ptr.Deref(c.Was, ""))), []rune(m.text(ptr.Deref(c.Now, "")))
	same, from := 0, 0
	for ; same < min(len(was), len(now)) && was[same] == now[same]; same++ {
		if was[same] == '\n' {
			from = same + 1
		}
	}
	if from = max(from, same-longest/2); same < longest/2 || max(len(was), len(now)) <= longest {
		from = 0
	}
	word := func(value *string) string {
		switch {
		case value == nil:
			return "unset"
		case *value == settings.Listed:
			return *value
		case at.Secret(*value):
			return m.hide(*value)
		}
		text := []rune(m.text(*value))
		if from > 0 {
			text = append([]rune{'…'}, text[from:]...)
		}
		if len(text) > longest {
			text = append(text[:longest], '…')
		}
		return strconv.Quote(string(text))
	}
	path := c.Path
	// An item of a list of scalars has its text in the path.
	if start := strings.LastIndex(path, "["); start >= 0 &&
		(ptr.Deref(c.Was, "") == settings.Listed || ptr.Deref(c.Now, "") == settings.Listed) &&
		secrecy.Field(of.Kind, path[:start]).Secret(path[start:]) {
		path = path[:start] + "[…]"
	}
	return model.SettingChange{Path: m.text(path), Old: word(c.Was), New: word(c.Now), Editor: c.Editor}
}
