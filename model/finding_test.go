package model

import (
	"fmt"
	"testing"
)

func TestRemedyIsMadeFromAdviceAndChoices(t *testing.T) {
	allow, keep := Allow(VolumeData, "lose it"), Choice{Flags: []string{"--crds", "keep"}, Effect: "keep it"}
	for want, f := range map[string]Finding{
		"":                            Finding{}.Advised("Wait.").Advised(""),
		"Wait.":                       Finding{}.Offering(allow).Advised("Wait.").Offering(),
		"kubectl edit 'a b'":          Finding{}.Advised("", "kubectl", "edit", "a b"),
		"Add --crds keep to keep it.": Finding{}.Offering(keep),
		"Run: meshctl check. Add --crds keep to keep it, or --allow volume-data to lose it.": Finding{}.
			Offering(keep, allow).Advised("Run:", "meshctl", "check"),
	} {
		if f.Remedy != want {
			t.Errorf("got %q, want %q", f.Remedy, want)
		}
	}
}

func TestAcceptTurnsOnlyOfferedBlockersIntoWarnings(t *testing.T) {
	findings := Findings{
		{Code: Retired, Severity: Info},
		{Code: VolumeData, Severity: Blocker, Choices: []Choice{Allow(VolumeData, "")}},
		{Code: VersionSkip, Severity: Blocker, Choices: []Choice{Allow(VersionSkip, "")}},
		{Code: ForeignResource, Severity: Blocker, Choices: []Choice{{Flags: []string{"--foreign", "keep"}}}},
	}
	findings.Accept([]Code{VolumeData, ForeignResource})
	findings.Sort()
	var got string
	for _, f := range findings {
		got += fmt.Sprintf("%s %s, ", f.Severity, f.Code)
	}
	const want = "blocker version-skip, blocker foreign-resource, warning volume-data, info retired, "
	if got != want || findings.Has(Error) {
		t.Error(got)
	}
}
