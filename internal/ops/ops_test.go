package ops

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
)

// loadStored opens a plan of a released version. Of a fleet's, it takes the last cluster.
func loadStored(t *testing.T, name string) (*store.Plan, run.Operation) {
	t.Helper()
	saved, err := store.ReadPlan(t.Context(), store.Files{}, "../../testdata/formats/"+name)
	if err != nil {
		t.Fatal(err)
	}
	if len(saved.Clusters) > 0 {
		saved = saved.Clusters[len(saved.Clusters)-1].Plan
	}
	op, err := Load(saved)
	if err != nil {
		t.Fatal(err)
	}
	return saved, op
}

func TestStoredRequestsOpenWhole(t *testing.T) {
	for _, name := range []string{
		"plan-v1-uninstall.json", "plan-v1-install.json", "plan-v1-installation.json", "plan-v1-upgrade.json",
		"plan-v1-fleet.json",
	} {
		saved, op := loadStored(t, name)
		written, err := json.Marshal(op)
		var was, is any
		if err := errors.Join(err, json.Unmarshal(saved.Request[op.Kind()], &was), json.Unmarshal(written,
			&is)); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(apiobject.Restrict(is, was), was) {
			t.Errorf("%s has lost fields of its request", name)
		}
	}
	if _, err := Load(&store.Plan{Request: map[string]json.RawMessage{"later": []byte("{}")}}); !input.IsBad(err) {
		t.Errorf("an unknown operation: %v", err)
	}
}

func TestStoredInstallationHasItsFileAndCharts(t *testing.T) {
	_, op := loadStored(t, "plan-v1-installation.json")
	apply, is := op.(*Apply)
	if !is || apply.File.Registry != "mirror.example.com/k8s" || len(apply.File.Components[0].Patches) != 1 {
		t.Fatalf("%+v", op)
	}
	for _, name := range []string{"base", "istiod", "gateway"} {
		if chart := apply.Charts[name]; chart == nil || chart.Open() != nil || chart.Version() != "1.29.6" {
			t.Errorf("chart %s does not open at 1.29.6", name)
		}
	}
}

// The plan has the inputs of the run that left record-v1-upgrade.json.
func TestStoredUpgradeHasTheDigestsOfItsRecord(t *testing.T) {
	_, op := loadStored(t, "plan-v1-upgrade.json")
	upgrade, is := op.(*Deploy)
	if !is {
		t.Fatalf("%+v", op)
	}
	if all, charts, err := upgrade.Digests(upgrade.Revision); err != nil || all != "54a2fa73" || charts != "dc5ddd22" {
		t.Errorf("got %s and %s, %v", all, charts, err)
	}
}
