package cli

import (
	"slices"
	"strings"
	"testing"
)

func TestFlagsWorkAnywhere(t *testing.T) {
	for line, want := range map[string]string{
		"uninstall linkerd --plan":                          "uninstall --plan=true linkerd",
		"--context prod uninstall --dry-run linkerd -y":     "uninstall --context=prod --plan=true --yes=true linkerd",
		"--kube-context=prod -ojson status -nlinkerd":       "status --context=prod --output=json --namespace=linkerd",
		"install linkerd -f a --values b --set x={1,2},y=z": "install --values=a --values=b --set=x={1,2},y=z linkerd",
		"install linkerd -f -":                              "install --values=- linkerd",
		"repair-namespace help h --plan":                    "repair-namespace --plan=true help h",
		"repair-namespace linkerd --help":                   "repair-namespace --help",
		"help uninstall":                                    "uninstall --help",
		"uninstall --plan=false --dry-run=false":            "uninstall --plan=false --plan=false",
		"uninstall --dry-run=server":                        "uninstall --plan=true",
		"--context uninstall status":                        "status --context=uninstall",
		"uninstall --context a --kube-context a -- linkerd": "uninstall --context=a --context=a linkerd",
		"--version": "version", "--version -o json": "version --output=json",
		"upgrade --version 1.2.3 --set-string a=-- --no-hooks": "",
	} {
		in, err := parseArguments(strings.Fields(line))
		if got := strings.Join(in.canonical(), " "); want == "" && err == nil ||
			want != "" && (err != nil || got != want) {
			t.Errorf("%s:\n got %q, %v\nwant %q", line, got, err, want)
		}
	}
}

func TestAmbiguousLinesAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		"uninstall|linkerd|--backup-dir|--plan":      "--backup-dir needs a value",
		"uninstall|--context||--yes":                 "--context needs a value",
		"uninstall||--yes":                           `unexpected argument ""`,
		"uninstall|--context|a|--context|b":          "given twice",
		"repair-namespace|shop|--yes|false":          "--yes=false",
		"uninstall|linkerd|--plan|false":             "--plan=false",
		"uninstall|linkerd|istio":                    `unexpected argument "istio"`,
		"uninstall|--yes|--|--plan":                  `unexpected argument "--plan"`,
		"uninstall|--yes|--generate-bash-completion": "unknown flag",
		"uninstall|--forein|keep":                    `did you mean "--foreign"`,
		"uninstall|--foreign|kep":                    `did you mean "keep"`,
		"status|--purge":                             "unknown flag",
		"unistall":                                   `did you mean "uninstall"`,
		"remove|linkerd":                             `did you mean "uninstall"`,
		"--version|--yes|upgrade":                    "unknown flag",
		"install":                                    "an argument is missing",
	} {
		if _, err := parseArguments(strings.Split(line, "|")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestSuggestedCommandsAreQuotedAndHoldNoValues(t *testing.T) {
	in, err := parseArguments([]string{"uninstall", "--context", "it's; mine", "--foreign=block", "-y"})
	if got, want := in.with("meshctl",
		[]string{"--foreign", "keep"}), `meshctl uninstall --context 'it'\''s; mine' --yes --foreign keep`; err !=
		nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
	in, _ = parseArguments([]string{"upgrade", "--set", "password=secret"})
	if got := in.with("meshctl", []string{"--adopt"}); got != "" {
		t.Errorf("a value is repeated: %s", got)
	}
}

// Whatever is accepted must mean the same in its canonical form, and must never lose a request to only plan.
func FuzzArguments(f *testing.F) {
	for _, seed := range []string{
		"uninstall linkerd --plan", "--context a repair-namespace x y -ojson", "install a -f - --set b=c -- d",
		"--out --plan cleanup", "-",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		words := strings.Split(line, " ")
		in, err := parseArguments(words)
		if err != nil || in.help {
			return
		}
		again, err := parseArguments(in.canonical())
		if err != nil || !slices.Equal(again.canonical(), in.canonical()) {
			t.Fatalf("%q became %q, then %q: %v", words, in.canonical(), again.canonical(), err)
		}
		if slices.Contains(words, "--plan") && !slices.Contains(in.canonical(), "--plan=true") {
			t.Fatalf("%q lost --plan: %q", words, in.canonical())
		}
	})
}
