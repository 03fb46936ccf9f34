package secrecy

import (
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/files"
)

// span is the start and the end of part of a text.
type span [2]int

const (
	quoted = `"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)'`
	// assigned is the value after a name, in YAML, JSON, HCL, a flag or a query. A template or a variable is none.
	assigned = `["']?[ \t]*[:=][ \t]*(?:` + quoted + `|([^\s"'\\,{}\[\]$|>&(][^\s"',}&]*))`
)

var (
	// secretForm matches what is secret wherever it stands: in its group if it has one, and otherwise whole.
	secretForm = regexp.MustCompile(`(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----(?:.*?-----END [A-Z ]+-----|.*))|` +
		`LS0tLS1CRUdJTi[A-Za-z0-9+/=]*|://([^/@\s:]*:[^/@\s]+)@|\beyJ[\w-]{10,}\.[\w.-]*|AGE-SECRET-KEY-\w+|` +
		`(?i:\b(?:bearer|basic)\s+([\w.+/=-]*[\d+/=][\w.+/=-]{3,}|[\w.+/=-]{16,}|\w{12}\b))`)
	assignment = regexp.MustCompile(`(?i)([\w-]*` + secretWords + `)` + assigned)
	// namedValue is a variable or a header, as two fields.
	namedValue = regexp.MustCompile(`(?i)name["']?: *["']?([\w-]*` + secretWords + `)["']?,?\s+["']?value` + assigned)
	// groupBlock is a group of secrets in HCL, or in JSON that a template keeps from being parsed.
	groupBlock   = regexp.MustCompile(`(?i)\b(?:tokens|passwords)["']?\s*[:=]?\s*\{((?:[^{}]|\{[^{}]*\})*)\}`)
	blockEntries = regexp.MustCompile(`[:=]\s*(?:` + quoted + `)`)
	// clues are cheap to look for, and each of the patterns above needs one.
	clues = []string{
		"pass", "pwd", "token", "secret", "credential", "authorization", "cookie", "key", "dsn", "encrypt", "ls0tls1",
		"@", "eyj", "bearer", "basic", "headers", "initialmetadata",
	}
)

func hasClue(text string) bool {
	lower := strings.ToLower(text)
	return slices.ContainsFunc(clues, func(clue string) bool { return strings.Contains(lower, clue) })
}

// lastGroup returns the last group of a match that took part in it.
func lastGroup(match []int) span {
	for len(match) > 2 && match[len(match)-1] < 0 {
		match = match[:len(match)-2]
	}
	return span(match[len(match)-2:])
}

// formSpans finds the secrets in a text by their look, and by the names before them.
func formSpans(text string) (spans []span) {
	if !hasClue(text) {
		return nil
	}
	for _, match := range secretForm.FindAllStringSubmatchIndex(text, -1) {
		spans = append(spans, lastGroup(match))
	}
	for _, pattern := range []*regexp.Regexp{assignment, namedValue} {
		for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
			if isSecretName(text[match[2]:match[3]]) {
				spans = append(spans, lastGroup(match))
			}
		}
	}
	for _, block := range groupBlock.FindAllStringSubmatchIndex(text, -1) {
		for _, match := range blockEntries.FindAllStringSubmatchIndex(text[block[2]:block[3]], -1) {
			at := lastGroup(match)
			spans = append(spans, span{block[2] + at[0], block[2] + at[1]})
		}
	}
	return slices.DeleteFunc(spans, func(at span) bool {
		value := text[at[0]:at[1]]
		return slices.Contains([]string{"true", "false", "null", "Bearer", "Basic"}, value) ||
			strings.Contains(value, "{{") || strings.HasPrefix(value, "$(") || strings.HasPrefix(value, "${")
	})
}

// within returns the secrets that a text holds, at any depth of the YAML or JSON that it may be.
func within(text string) (found []string) {
	if !hasClue(text) {
		return nil
	}
	for _, at := range formSpans(text) {
		// Shorter ones are words of a sentence, unless a parser says otherwise.
		if at[1]-at[0] >= 3 {
			found = append(found, text[at[0]:at[1]])
		}
	}
	document, isTree := treeIn(text)
	if !isTree {
		return found
	}
	walk(document, func(at Place, value any) {
		if inner := textOf(value); at.Secret(value) && !strings.Contains(inner, "{{") {
			found = append(found, inner)
		} else if len(inner) < len(text) {
			found = append(found, within(inner)...)
		}
	})
	return found
}

// treeIn returns the maps and lists that a text holds as YAML or JSON.
func treeIn(text string) (document any, isTree bool) {
	if !strings.Contains(text, ":") || files.CheckAliases(text) != nil ||
		yaml.Unmarshal([]byte(text), &document) != nil {
		return nil, false
	}
	_, isScalar := document.(string)
	return document, !isScalar
}

// occurrences finds a secret in a text by its words, and so also where YAML has indented or folded it.
func occurrences(text string, words []string) (spans []span) {
	if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
		return nil
	}
	words = slices.Clone(words)
	for i, word := range words {
		words[i] = regexp.QuoteMeta(strings.ToValidUTF8(word, "\ufffd"))
	}
	pattern, err := regexp.Compile(strings.Join(words, `\s+`))
	if err != nil {
		// It is too long for a pattern, and all its words are there.
		return []span{{0, len(text)}}
	}
	for _, match := range pattern.FindAllStringIndex(text, -1) {
		spans = append(spans, span(match))
	}
	return spans
}

// replaceSpans joins those that overlap, so that no part of one is left beside another's replacement.
func replaceSpans(text string, spans []span, with func(secret string) string) string {
	slices.SortFunc(spans, func(a, b span) int { return a[0] - b[0] })
	var out strings.Builder
	done := 0
	for len(spans) > 0 {
		at := spans[0]
		for spans = spans[1:]; len(spans) > 0 && spans[0][0] < at[1]; spans = spans[1:] {
			at[1] = max(at[1], spans[0][1])
		}
		out.WriteString(text[done:at[0]] + with(text[at[0]:at[1]]))
		done = at[1]
	}
	return out.String() + text[done:]
}
