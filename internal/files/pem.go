package files

import "strings"

// TidyPEM drops from a file of certificates or keys what editors and people add: comments, blank lines, a "---" and
// space around lines.
// Any other text, which may be a configuration with a certificate inside, comes back as it is.
func TidyPEM(text string) string {
	var tidy strings.Builder
	inside := false
	for line := range strings.Lines(text) {
		switch line = strings.TrimSpace(line); {
		case line == "" || line == "---" || line[0] == '#':
			continue
		case !inside && !strings.HasPrefix(line, "-----BEGIN "), strings.Contains(line, ":"),
			strings.HasPrefix(line, "-----BEGIN PGP "):
			// After a block's headers, and in any of PGP's, a blank line counts.
			return text
		}
		inside = !strings.HasPrefix(line, "-----END ")
		tidy.WriteString(line + "\n")
	}
	if inside || tidy.Len() == 0 {
		return text
	}
	return tidy.String()
}
