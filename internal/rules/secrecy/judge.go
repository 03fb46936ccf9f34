package secrecy

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// shortest keeps words such as "admin" from being hidden wherever they occur.
// A shorter secret is hidden only in its place, or after its name.
const shortest = 6

// Judge knows the secrets of one release, from whatever it has been shown of that.
// The zero value judges by names and forms alone. Its methods may be called concurrently.
type Judge struct {
	mu      sync.Mutex
	values  []any
	objects []*unstructured.Unstructured
	// verdict is reached at first use, since most plans show nothing of most releases.
	verdict *verdict
	// inside remembers the secrets within each text, which several forms of an object share.
	inside map[string][]string
}

type verdict struct {
	secrets map[string]bool
	// names are those of the objects and their namespaces, which every plan shows anyway.
	names map[string]bool
	// spellings are the forms in which the secrets may turn up in other text, each as its words.
	spellings [][]string
}

// LearnValues shows the judge a chart's values, or any other tree of maps and lists.
func (j *Judge) LearnValues(values ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.values, j.verdict = append(j.values, values...), nil
}

// LearnObjects shows the judge some forms of a release's objects.
func (j *Judge) LearnObjects(objects ...*unstructured.Unstructured) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.objects, j.verdict = append(j.objects, objects...), nil
}

func (j *Judge) within(text string) []string {
	found, known := j.inside[text]
	if !known {
		if j.inside == nil {
			j.inside = map[string][]string{}
		}
		found = within(text)
		j.inside[text] = found
	}
	return found
}

func (j *Judge) decide() *verdict {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.verdict != nil {
		return j.verdict
	}
	v := &verdict{secrets: map[string]bool{}, names: map[string]bool{}}
	note := func(at Place, value any) {
		if at.Secret(value) {
			v.secrets[textOf(value)] = true
		}
		for _, secret := range j.within(textOf(value)) {
			v.secrets[secret] = true
		}
	}
	var inSecrets, elsewhere strings.Builder
	for _, o := range j.objects {
		v.names[o.GetName()], v.names[o.GetNamespace()] = true, true
		switch apiobject.RefOf(o).Type() {
		case model.TypeSecret:
			for _, data := range apiobject.Data(o) {
				note(Place{inSecret: true}, string(data))
				fmt.Fprintln(&inSecrets, string(data))
			}
		case model.TypeCRD:
		default:
			walk(o.Object, note)
			fmt.Fprintln(&elsewhere, o.Object)
		}
	}
	walk(j.values, func(at Place, value any) {
		note(at, value)
		// A certificate must stay with its key, even where a webhook's configuration has it too.
		if text := textOf(value); len(text) >= shortest && strings.Contains(inSecrets.String(), text) &&
			(strings.HasPrefix(text, "-----BEGIN") || !strings.Contains(elsewhere.String(), text)) {
			v.secrets[text] = true
		}
	})
	for secret := range v.secrets {
		if len(secret) >= shortest && !v.names[secret] {
			for _, spelling := range spellingsOf(secret) {
				v.spellings = append(v.spellings, strings.Fields(spelling))
			}
		}
	}
	j.verdict = v
	return v
}

func spellingsOf(secret string) []string {
	unquoted := func(text string) string { return text[1 : len(text)-1] }
	// Text always encodes.
	inJSON, _ := json.Marshal(secret)
	twice, _ := json.Marshal(unquoted(string(inJSON)))
	spellings := []string{
		secret, base64.StdEncoding.EncodeToString([]byte(secret)), unquoted(string(inJSON)), unquoted(string(twice)),
		unquoted(strconv.Quote(secret)), strings.ReplaceAll(secret, "'", "''"),
	}
	slices.Sort(spellings)
	return slices.Compact(spellings)
}

// Holds reports whether a scalar is a secret, or has one in it.
func (j *Judge) Holds(at Place, value any) bool {
	text := textOf(value)
	return at.Secret(value) || len(within(text)) > 0 || len(j.decide().knownIn(text)) > 0
}

func (v *verdict) knownIn(text string) (spans []span) {
	for _, spelling := range v.spellings {
		spans = append(spans, occurrences(text, spelling)...)
	}
	return spans
}

// Hide replaces each secret in a text: those that the judge knows, and those that look like one.
func (j *Judge) Hide(text string, with func(secret string) string) string {
	return j.hide(text, true, with)
}

// HideKnown is Hide without those that only look like one.
func (j *Judge) HideKnown(text string, with func(secret string) string) string {
	return j.hide(text, false, with)
}

func (j *Judge) hide(text string, byLook bool, with func(secret string) string, more ...span) string {
	v := j.decide()
	spans := slices.DeleteFunc(formSpans(text), func(at span) bool {
		return !v.secrets[text[at[0]:at[1]]] && (!byLook || at[1]-at[0] < shortest)
	})
	return replaceSpans(text, slices.Concat(spans, v.knownIn(text), more), with)
}

// HideInLog is Hide for a program's output, which may have one line or one field of a Secret without the rest.
func (j *Judge) HideInLog(log string) string {
	v := j.decide()
	var spans []span
	find := func(part string) {
		if part = strings.TrimSpace(part); len(part) >= shortest && !v.names[part] {
			spans = append(spans, occurrences(log, strings.Fields(part))...)
		}
	}
	for secret := range v.secrets {
		for line := range strings.Lines(secret) {
			find(line)
			_, value, _ := strings.Cut(line, "=")
			find(strings.Trim(value, "\"' \r\n"))
		}
		if document, isTree := treeIn(secret); isTree {
			walk(document, func(_ Place, value any) { find(textOf(value)) })
		}
	}
	return j.hide(log, true, func(string) string { return "(masked)" }, spans...)
}
