package ops

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/meshctl/meshctl/internal/apiobject"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/store"
)

func TestStoredRequestsOpenWhole(t *testing.T) {
	for _, name := range []string{"plan-v1-uninstall.json", "plan-v1-install.json"} {
		saved, err := store.ReadPlan(t.Context(), store.Files{}, "../../testdata/formats/"+name)
		if err != nil {
			t.Fatal(err)
		}
		op, err := Load(saved)
		if err != nil {
			t.Fatal(err)
		}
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
