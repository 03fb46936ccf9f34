package cli

import "testing"

func TestSuggestedCommandsKeepTheirCluster(t *testing.T) {
	aim := target{connection: []string{"--context", "my prod"}, locking: []string{"--lock-namespace", "ops"}}.aim
	for text, want := range map[string]string{
		"meshctl cleanup":                                                "meshctl cleanup --context 'my prod' --lock-namespace ops",
		"Find the cause: meshctl check linkerd":                          "Find the cause: meshctl check linkerd --context 'my prod'",
		"Keep it: kubectl patch pv a -p '{}'. Add --allow x to lose it.": "Keep it: kubectl patch pv a -p '{}' --context 'my prod'. Add --allow x to lose it.",
		"Stop it: flux suspend helmrelease a -n b":                       "Stop it: flux suspend helmrelease a -n b --context 'my prod'",
		"Use meshctl status or meshctl check.":                           "Use meshctl status --context 'my prod' or meshctl check --context 'my prod'.",
		"meshctl leaves it alone; see: meshctl explain locked":           "meshctl leaves it alone; see: meshctl explain locked",
	} {
		if got := aim(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}
