package ops

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/internal/rules/history"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/plan"
)

func TestASavedPlanNamesOneKnownOperation(t *testing.T) {
	for request, want := range map[string]string{
		`{"restart": {}}`:                "restart of linkerd",
		`{"restart": []}`:                "malformed",
		`{"other": {}}`:                  "asks for no known operation",
		`{"restart": {}, "cleanup": {}}`: "asks for no known operation",
	} {
		saved := &store.Plan{Plan: plan.Plan{Subject: "linkerd in shop"}}
		if err := json.Unmarshal([]byte(request), &saved.Request); err != nil {
			t.Fatal(err)
		}
		op, err := Load(saved)
		got := fmt.Sprint(err)
		if restart, is := op.(*Restart); is {
			got = "restart of " + restart.Mesh
		}
		sketch.Expect(t, got, want)
	}
}

func TestAnInterruptedRollbackKeepsItsStateThoughTheNumbersMove(t *testing.T) {
	states := []history.State{{Number: 1, ID: "newer"}, {Number: 2, ID: "chosen"}}
	if state, err := new(Rollback).choose(states, &store.Record{ChartsDigest: "0", Digest: "chosen"}); err != nil || state.ID != "chosen" {
		t.Error(state, err)
	}
	_, err := (&Rollback{State: "dropped"}).choose(states, nil)
	sketch.Expect(t, fmt.Sprint(err), "are gone")
}
