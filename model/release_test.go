package model

import (
	"fmt"
	"strings"
	"testing"
)

func TestReleaseHistory(t *testing.T) {
	for history, want := range map[string]string{
		"pending-install": "1 pending", "failed": "1", "deployed failed": "2 deployed once",
		"superseded uninstalled": "2", "deployed pending-upgrade": "2 pending deployed once",
	} {
		r := &Release{}
		for i, status := range strings.Fields(history) {
			ref := Ref{Name: fmt.Sprintf("sh.helm.release.v1.a.v2.v%d", i+1)}
			r.Records, r.Status = append(r.Records,
				&Object{Ref: ref, Labels: map[string]string{"status": status}}), status
		}
		got := fmt.Sprint(RevisionOf(r.Records[len(r.Records)-1]))
		if r.Pending() {
			got += " pending"
		}
		if r.EverDeployed() {
			got += " deployed once"
		}
		if got != want {
			t.Errorf("%s: got %q", history, got)
		}
	}
}

func TestARecordIsOfAJobOnlyAtTheRevisionThatTheJobWrote(t *testing.T) {
	for label, want := range map[string]string{"17.2": "17", "17.1": "", "17.12": "", "": ""} {
		record := &Object{Ref: Ref{Name: "sh.helm.release.v1.a.v2"}, Labels: map[string]string{JobLabel: label}}
		if got := JobOf(record); got != want {
			t.Errorf("%q gives %q", label, got)
		}
	}
}
