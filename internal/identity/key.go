package identity

import (
	"regexp"
	"strings"
)

var (
	keyBlock = regexp.MustCompile(`(?ms)^-----BEGIN [A-Z ]*PRIVATE KEY-----.*?^-----END [A-Z ]*PRIVATE KEY-----`)
	// parameters is what "openssl ecparam -genkey" writes before the key.
	parameters = regexp.MustCompile(`^\s*-----BEGIN EC PARAMETERS-----[^-]*-----END EC PARAMETERS-----\s*`)
)

// KeyAlone returns the first private key's block, since Go's loader skips other blocks and the meshes' do not.
// Text with nothing else, or with no key, comes back as it is.
func KeyAlone(text string) string {
	if block := keyBlock.FindString(text); block != "" && block != strings.TrimSpace(text) {
		return block + "\n"
	}
	return text
}

// WithoutParameters drops the curve's block before a key, and suits text that may be anything else.
func WithoutParameters(text string) string {
	if rest := text[len(parameters.FindString(text)):]; len(rest) < len(text) && keyBlock.MatchString(rest) {
		return rest
	}
	return text
}
