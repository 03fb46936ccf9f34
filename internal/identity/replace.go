package identity

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Replacer returns what turns any text that a chart made from one identity into what it would make from another:
// the PEM blocks, at whatever depth of YAML or JSON, and the hash of the anchors.
func Replacer(was, now Pair) func(string) string {
	var swaps []swap
	for _, texts := range [][2]string{
		{was.Anchor, now.Anchor}, {was.Issuer, now.Issuer}, {was.IssuerKey, now.IssuerKey},
	} {
		old, next := strings.TrimSpace(texts[0]), strings.TrimSpace(texts[1])
		if old != "" && next != "" && old != next {
			swaps = append(swaps, newSwap(old, next))
		}
	}
	// A bundle goes before a certificate that is part of it.
	slices.SortStableFunc(swaps, func(a, b swap) int { return len(b.pattern.String()) - len(a.pattern.String()) })
	var hashes []string
	if old, next := strings.TrimSpace(was.Anchor), strings.TrimSpace(now.Anchor); old != "" && next != "" &&
		old != next {
		for _, end := range []string{"", "\n"} {
			hashes = append(hashes, fmt.Sprintf("%x", sha256.Sum256([]byte(old+end))),
				fmt.Sprintf("%x", sha256.Sum256([]byte(next+end))))
		}
	}
	return func(text string) string { return strings.NewReplacer(hashes...).Replace(swapAll(text, swaps)) }
}

type swap struct {
	// pattern matches the old text, and captures what stands between its first two lines.
	pattern *regexp.Regexp
	lines   []string
}

func newSwap(old, next string) swap {
	lines := strings.FieldsFunc(old, isLineEnd)
	for i, line := range lines {
		lines[i] = regexp.QuoteMeta(strings.TrimSpace(line))
	}
	const between = `((?:\s|\\+[rn])+)`
	return swap{regexp.MustCompile(strings.Join(lines, between) + "()"), strings.FieldsFunc(next, isLineEnd)}
}

func isLineEnd(r rune) bool { return r == '\n' || r == '\r' }

// swapAll never looks again at what it has put in.
func swapAll(text string, swaps []swap) string {
	if len(swaps) == 0 || !strings.Contains(text, "-----BEGIN") {
		return text
	}
	var out strings.Builder
	done := 0
	for _, at := range swaps[0].pattern.FindAllStringSubmatchIndex(text, -1) {
		out.WriteString(swapAll(text[done:at[0]], swaps[1:]) + strings.Join(swaps[0].lines, text[at[2]:at[3]]))
		done = at[1]
	}
	return out.String() + swapAll(text[done:], swaps[1:])
}
