package cli

import (
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/prose"
)

var production = target{connection: []string{"--context", "my prod"}, locking: []string{"--lock-namespace", "ops"}}

func TestAdvisedCommandsKeepTheirCluster(t *testing.T) {
	for command, added := range map[string]string{
		"meshctl cleanup":                 " --context 'my prod' --lock-namespace ops",
		"meshctl check linkerd":           " --context 'my prod'",
		"kubectl patch pv a":              " --context 'my prod'",
		"flux suspend helmrelease a -n b": " --context 'my prod'",
		"meshctl explain locked":          "",
		"argocd app set a":                "",
		"":                                "",
	} {
		if got := prose.Command(production.aimCommand(strings.Fields(command))...); got != command+added {
			t.Errorf("got %s, want %s", got, command+added)
		}
	}
}

func TestCommandsInNotesKeepTheirCluster(t *testing.T) {
	for text, want := range map[string]string{
		"Find the cause: meshctl check linkerd": "Find the cause: meshctl check linkerd --context 'my prod'",
		"Use meshctl status or meshctl check.": "Use meshctl status --context 'my prod' or meshctl " +
			"check --context 'my prod'.",
		"meshctl leaves it alone; see: meshctl explain locked": "meshctl leaves it alone; see: meshctl explain locked",
	} {
		if got := production.aim(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}
