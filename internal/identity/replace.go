package identity

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Replacer returns what turns any text that a chart made from earlier identities into what it would make from now:
// the PEM blocks, at whatever depth of YAML or JSON, and the hash of the anchors. A second use changes nothing more.
func Replacer(now Pair, earlier ...Pair) func(string) string {
	var swaps []swap
	var hashes []string
	for _, was := range append([]Pair{now}, earlier...) {
		for _, texts := range [][2]string{
			{was.Anchor, now.Anchor}, {was.Issuer, now.Issuer}, {was.IssuerKey, now.IssuerKey},
		} {
			if old, next := strings.TrimSpace(texts[0]), strings.TrimSpace(texts[1]); strings.Contains(old, "\n") &&
				next != "" {
				swaps = append(swaps, newSwap(old, next))
			}
		}
		for _, end := range []string{"", "\n"} {
			hashes = append(hashes, hashOf(was.Anchor, end), hashOf(cmp.Or(now.Anchor, was.Anchor), end))
		}
	}
	// A bundle goes before a certificate that is part of it.
	slices.SortStableFunc(swaps, func(a, b swap) int { return len(b.pattern.String()) - len(a.pattern.String()) })
	rehash := strings.NewReplacer(hashes...)
	return func(text string) string {
		if len(text) < 2*sha256.Size {
			return text
		}
		return rehash.Replace(swapAll(text, swaps))
	}
}

func hashOf(bundle, end string) string {
	if bundle == "" {
		return "(no bundle)"
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.TrimSpace(bundle)+end)))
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
	return swap{regexp.MustCompile(strings.Join(lines, between)), strings.FieldsFunc(next, isLineEnd)}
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

// HasHash reports whether a pod's hash is that of a bundle. Charts and injectors differ on its last line end.
func HasHash(bundle, hash string) bool {
	return hash == hashOf(bundle, "") || hash == hashOf(bundle, "\n") ||
		hash == fmt.Sprintf("%x", sha256.Sum256([]byte(bundle)))
}
