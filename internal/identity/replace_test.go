package identity

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestReplacerFindsAnIdentityInEveryForm(t *testing.T) {
	was, wasErr := Generate("root", "issuer", time.Now())
	now, err := Generate("root", "issuer", time.Now())
	if err := errors.Join(wasErr, err); err != nil {
		t.Fatal(err)
	}
	// The new bundle holds the old one, which must not be replaced again.
	now.Anchor = was.Anchor + now.Anchor
	for name, form := range map[string]func(Pair) string{
		"plain":    func(p Pair) string { return p.Anchor + p.IssuerKey },
		"trimmed":  func(p Pair) string { return strings.TrimSpace(p.Issuer) },
		"indented": func(p Pair) string { return "a: |\n  " + strings.ReplaceAll(p.Anchor, "\n", "\n  ") },
		"quoted":   func(p Pair) string { return strconv.Quote(strconv.Quote(p.Anchor)) },
		"hashed":   func(p Pair) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(p.Anchor))) },
	} {
		if replace := Replacer(*now, *was); replace(form(*was)) != form(*now) || replace(form(*now)) != form(*now) {
			t.Errorf("%s: it is not what a chart would make", name)
		}
	}
}
