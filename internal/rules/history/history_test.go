package history

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

// made reads revisions such as "cp:2:b", a minute apart: release, number and chart version, and then any of
// "failed", "back", "later", "job=…" and "to=NUMBER".
func made(text string) []State {
	var now time.Time
	byRelease := map[string][]Revision{}
	states := func() []State {
		return States([][]Revision{byRelease["crds"], byRelease["cp"], byRelease["viz"]}, []string{"a/cp"})
	}
	for entry := range strings.FieldsSeq(text) {
		parts := strings.Split(entry, ":")
		number, _ := strconv.Atoi(parts[1])
		r := Revision{
			Release: "a/" + parts[0], Number: number, ChartVersion: parts[2], AppVersion: parts[2], Digest: parts[2],
			Status: "superseded",
		}
		for _, flag := range parts[3:] {
			switch key, value, _ := strings.Cut(flag, "="); key {
			case "failed":
				r.Status = key
			case "back":
				r.Description = "Rollback to 1"
			case "later":
				now = now.Add(2 * sameSitting)
			case "job":
				r.Job = value
			case "to":
				r.ReturnsTo = "gone"
				if target, _ := strconv.Atoi(value); target > 0 {
					r.ReturnsTo = states()[target-1].ID
				}
			}
		}
		now = now.Add(time.Minute)
		r.Time = now
		byRelease[parts[0]] = append(byRelease[parts[0]], r)
	}
	return states()
}

func TestStatesAndTheOneBefore(t *testing.T) {
	const installed = "crds:1:a cp:1:a "
	for text, want := range map[string]string{
		installed:                                    "installed crds, cp; none",
		installed + "viz:1:a:later":                  "installed crds, cp; installed viz; 1",
		installed + "crds:2:b cp:2:b":                "installed crds, cp; upgraded crds, cp; 1",
		installed + "cp:2:a viz:1:a":                 "installed crds, cp; changed cp; installed viz; 2",
		installed + "crds:2:a:job=1 cp:2:a:job=1":    "installed crds, cp; changed crds, cp; 1",
		installed + "crds:2:b cp:2:b:failed cp:3:b":  "installed crds, cp; upgraded crds, cp; changed cp; 1",
		installed + "cp:2:b cp:3:a:back":             "installed crds, cp; upgraded cp; rolled back cp; 2",
		installed + "cp:2:b cp:3:a:job=1:to=1":       "installed crds, cp; upgraded cp; rolled back to 1; 1",
		installed + "cp:2:b cp:3:a:job=1:to=0:back":  "installed crds, cp; upgraded cp; rolled back cp; 3",
		installed + "cp:2:b:job=1 cp:3:a:job=1:back": "installed crds, cp; none",
		"crds:1:a cp:1:a:later":                      "installed cp; none",
		"cp:1:a crds:7:b:later cp:2:b":               "upgraded crds, cp; none",
		"":                                           "none",
	} {
		states := made(text)
		var got []string
		for _, s := range states {
			got = append(got, s.Describe(states))
		}
		chosen, err := Choose(states, 0)
		if got = append(got, strconv.Itoa(chosen.Number)); errors.Is(err, ErrNoEarlierState) {
			got[len(got)-1] = "none"
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%s: %q", text, got)
		}
	}
}

func TestOnlyAGoodStateCanBeNamed(t *testing.T) {
	for number, want := range map[int]string{1: "a <nil>", 2: "failed or never ended", 3: "there is no state 3"} {
		if s, err := Choose(made("cp:1:a cp:2:b:failed"), number); !strings.Contains(fmt.Sprintln(s.Version, err),
			want) {
			t.Errorf("%d: %v", number, err)
		}
	}
}

func TestSettingsDiffer(t *testing.T) {
	if got := (Settings{"same": "1", "other": "1", "gone": ""}).Differing(Settings{"same": "1", "other": "2", "new": "1"}); fmt.Sprint(got) != "[gone new other]" {
		t.Error(got)
	}
}

func TestARetiredControlPlaneGivesTheStateBeforeItsCanary(t *testing.T) {
	began := time.Unix(1e9, 0)
	revision := func(release string, number, hour int, job string) Revision {
		return Revision{Release: release, Number: number, Time: began.Add(time.Duration(hour) * 2 * time.Hour), Status: "superseded", Job: job, AppVersion: release}
	}
	// The old control plane and the gateway were both changed by somebody in the canary's pause.
	states := WithRetired([][]Revision{
		{revision("a/gateway", 1, 0, ""), revision("a/gateway", 2, 3, ""), revision("a/gateway", 3, 4, "canary")}, {revision("a/new", 1, 1, "canary")},
	}, []string{"a/new"}, revision("a/old", 2, 2, ""), "canary")
	target, err := Choose(states, 0)
	if err != nil || len(states) != 2 || target.Version != "a/old" || target.Releases["a/gateway"].Number != 1 || states[1].Version != "a/new" {
		t.Errorf("%+v, %v", states, err)
	}
}
