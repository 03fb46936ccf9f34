package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/plan"
)

func TestInputsPastTheLimitsAreBadUsage(t *testing.T) {
	s := newScene(t)
	text := "{t: &t " + strings.Repeat("x", 500_000) + ", l: [" + strings.Repeat("*t,", 20_000) + "]}"
	aliases := s.file("aliases.yaml", text)
	copies := `[{"op": "add", "path": "/x", "value": {}}`
	for i := range 34 {
		copies += fmt.Sprintf(`, {"op": "copy", "from": "/x", "path": "/x/k%d"}`, i)
	}
	file := s.installation(stage.Istio,
		"components: {istiod: {patches: [{target: {kind: Deployment}, patch: '"+copies+"]'}]}}")
	for command, want := range map[string]string{
		"template " + file:                                                  "copy operations",
		"apply --yes " + file:                                               "copy operations",
		"status --kubeconfig " + aliases:                                    "16 MiB",
		"install istio --yes -f " + aliases + s.from(stage.Istio):           "16 MiB",
		"install istio --yes --set a[65536][65536]=1" + s.from(stage.Istio): "100,000 values",
	} {
		expectContains(t, s.start(command).finish(badUsage).stderr, want)
	}

	s.installIstio(stage.Istio)
	s.Apply(crd("HelmRelease", "helm.toolkit.fluxcd.io", "", "v2"))
	s.Apply(object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "istio-system/istiod", "",
		"spec: {postRenderers: [{kustomize: {patches: [{patch: '&a [*a]'}]}}]}"))
	s.Kubectl("label deployment istiod -n istio-system helm.toolkit.fluxcd.io/name=istiod " +
		"helm.toolkit.fluxcd.io/namespace=istio-system")
	expectContains(t, s.start("export istio").finish(badUsage).stderr, "100 levels")
}

func TestRunRecordOfManyWorkloadsFitsTheCluster(t *testing.T) {
	s := newScene(t)
	client, err := cluster.New(s.Config, time.Minute)
	s.Must(err)
	ctx, place := t.Context(), store.ConfigMaps{Client: client, Namespace: "default"}
	uids := make([]string, 60_000)
	for i := range uids {
		uids[i] = rand.Text()
	}
	state, err := json.Marshal(uids)
	s.Must(err)
	w := store.NewRecordWriter(place, new(store.Record).Continue("migrate", &plan.Plan{}))
	s.Must(w.Update(ctx, func(r *store.Record) { r.Staged = &store.Staged{State: state} }))
	records, err := store.ReadRecords(ctx, place, "")
	if err != nil || len(records) != 1 || !bytes.Equal(records[0].Staged.State, state) {
		t.Fatalf("%d records, %v", len(records), err)
	}
	s.Must(store.DeleteRecords(ctx, place, records...))
	if left, err := place.List(ctx, ""); err != nil || len(left) > 0 {
		t.Fatal(left, err)
	}
}
