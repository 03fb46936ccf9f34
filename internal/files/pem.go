package files

import (
	"bytes"
	"encoding/pem"
	"regexp"
	"strings"
)

// TidyPEM drops from a file of certificates or keys what editors and people add: comments, blank lines, a "---" and
// space around lines.
// Any other text, which may be a configuration with a certificate inside, comes back as it is.
func TidyPEM(text string) string {
	rest := []byte(aroundPEM.ReplaceAllString(text, ""))
	var tidy []byte
	// Decode passes over a damaged block, and over any text before a good one.
	for range strings.Count(text, "-----BEGIN ") {
		block, after := pem.Decode(rest)
		if block == nil || !bytes.HasPrefix(rest, []byte("-----BEGIN ")) || len(block.Headers) > 0 ||
			strings.HasPrefix(block.Type, "PGP ") {
			return text
		}
		tidy, rest = append(tidy, pem.EncodeToMemory(block)...), after
	}
	if len(rest) > 0 || len(tidy) == 0 {
		return text
	}
	return string(tidy)
}

// aroundPEM matches comments, document markers, blank lines and indentation.
var aroundPEM = regexp.MustCompile(`(?m)^(\s*(#.*|---[ \t]*)$)*\s*`)
