package quirks

import (
	"fmt"
	"testing"
)

func TestInjectorFlags(t *testing.T) {
	for script, want := range map[string]string{
		``: "false true true",
		`-default-inject=true -allow-k8s-namespace=\"*\" -deny-k8s-namespace=\"bank\"`: "true true false",
		`-default-inject=false -allow-k8s-namespace=bank`:                              "false false true",
	} {
		flags := ParseInjectorFlags(script)
		if got := fmt.Sprint(flags.ByDefault, flags.Serves("shop"), flags.Serves("bank")); got != want {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}
