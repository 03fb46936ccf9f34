package helm

import (
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
)

// Helm's engine takes no other functions, so a plan's renderings change the templates instead.
// What is installed is rendered from the originals.

var (
	templateAction = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	clockCall      = regexp.MustCompile(`([\s({])now([\s)|}])`)
	keyGeneration  = regexp.MustCompile(
		`^(\{\{-?\s*\$\w+\s*:?=\s*gen(?:SelfSignedCert|SignedCert|CA))(\s[^|]*?)(\s*-?\}\})$`)
	varyingCall = regexp.MustCompile(
		`\b(gen[A-Z]\w*|rand[A-Z]\w*|uuidv4|now|htpasswd|bcrypt|encryptAES|shuffle|keys|tpl)\b`)
)

func rewriteActions(c *chart.Chart, rewrite func(action []byte) []byte) {
	for _, template := range c.Templates {
		template.Data = templateAction.ReplaceAllFunc(template.Data, rewrite)
	}
	for _, dependency := range c.Dependencies() {
		rewriteActions(dependency, rewrite)
	}
}

// withShiftedClock shows a template another day, hour and minute, so that what depends on the time counts as generated.
func withShiftedClock(action []byte) []byte {
	return clockCall.ReplaceAll(action, []byte("${1}(dateModify `+9601h37m11s` now)${2}"))
}

// withQuickKeys gives throwaway certificates an ECDSA key. Making RSA ones would be half of a plan's time.
func withQuickKeys(action []byte) []byte {
	return keyGeneration.ReplaceAll(action, []byte("${1}WithKey${2} (genPrivateKey `ecdsa`)${3}"))
}

// mayCall reports whether a template action of the chart can match.
// A packed subchart cannot be searched, so it always may.
func (c *Chart) mayCall(call *regexp.Regexp) bool {
	return slices.ContainsFunc(c.Files, func(f *chart.File) bool {
		return f != nil && (strings.HasSuffix(f.Name, ".tgz") ||
			slices.ContainsFunc(templateAction.FindAll(f.Data, -1), call.Match))
	})
}
