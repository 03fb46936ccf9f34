package files

import (
	"bytes"
	"encoding/pem"
	"strings"
)

// TidyPEM drops from a file of certificates or keys what editors and people add: comments, blank lines, a "---" and
// space around lines.
// Any other text, which may be a configuration with a certificate inside, comes back as it is.
func TidyPEM(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line != "---" && line[0] != '#' {
			lines = append(lines, line+"\n")
		}
	}
	tidy := strings.Join(lines, "")
	rest := []byte(tidy)
	// Decode passes over a damaged block, and over any text before a good one.
	for range strings.Count(tidy, "-----BEGIN ") {
		block, after := pem.Decode(rest)
		if block == nil || !bytes.HasPrefix(rest, []byte("-----BEGIN ")) || len(block.Headers) > 0 ||
			strings.HasPrefix(block.Type, "PGP ") {
			return text
		}
		rest = after
	}
	if len(rest) > 0 || tidy == "" {
		return text
	}
	return tidy
}
