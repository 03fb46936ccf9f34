package store

import (
	"fmt"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func TestStoredRecordsOfStagedJobsOpenWhole(t *testing.T) {
	const (
		linkerd = "rotate linkerd anchor in linkerd & meshctl rotate anchor linkerd & at "
		istio   = "rotate istio anchor in istio-system & meshctl rotate anchor istio & at "
		canary  = "upgrade istio --canary in istio-system & meshctl upgrade istio --canary & " +
			`"from":"default","to":"1-30-3","version":"1.30.3" & at `
		moved     = ` & "labels":{"shop":{"istio-injection":"enabled"}}`
		generated = " & -trust-anchor-"
	)
	for name, want := range map[string]string{
		"linkerd-trust-both":              linkerd + "trust-both",
		"linkerd-switch-issuer":           linkerd + "switch-issuer",
		"linkerd-issuer-killed":           "meshctl rotate issuer linkerd & at switch-issuer, write",
		"istio-trust-both":                istio + "trust-both",
		"istio-switch-issuer":             istio + "switch-issuer",
		"fleet-trust-both-a":              linkerd + "trust-both",
		"fleet-trust-both-b":              linkerd + "trust-both",
		"fleet-generated-trust-both-a":    linkerd + "trust-both" + generated,
		"fleet-generated-trust-both-b":    linkerd + "trust-both" + generated,
		"fleet-generated-switch-issuer-a": linkerd + "switch-issuer" + generated,
		"fleet-generated-switch-issuer-b": linkerd + "switch-issuer" + generated,
		"canary-install":                  canary + "install, release & no labels",
		"canary-only":                     canary + "move, restart" + moved,
		"canary-move":                     canary + "move, restart" + moved,
		"migrate-shop": "meshctl migrate --from linkerd --to istio & at shop, restart & " +
			`"before":{"annotations/linkerd.io/inject":"enabled" & {"name":"bank"}`,
	} {
		t.Run(name, func(t *testing.T) {
			job := recorded.ReadJob(t, name)
			record, err := parseRecord(job.Record)
			if err != nil || record.Staged == nil {
				t.Fatalf("%+v, %v", record, err)
			}
			expectWhole(t, job.Record, record)
			s := record.Staged
			sketch.Expect(t, fmt.Sprintf("%s in %s at %s, %s\n%s\n%s\n%s", record.Job(), s.Home.Name, s.Stage, s.Phase,
				strings.Join(s.Resume, " "), s.State, record.AnchorKey), want)
			for _, o := range job.Objects {
				if recorded.JobKey(&o) == "record.json" && o.GetName() != record.name() {
					t.Errorf("the record is in %s, and would be removed as %s", o.GetName(), record.name())
				}
			}
		})
	}
}

func TestStoredRecordOfAnUpgradeOpensWhole(t *testing.T) {
	stored := sample(t, "record-v1-upgrade.json")
	record, err := parseRecord(stored)
	if err != nil {
		t.Fatal(err)
	}
	expectWhole(t, stored, record)
	sketch.Expect(t, fmt.Sprintf("%s %s %s %+v", record.Job(), record.Digest, record.ChartsDigest,
		record.Ledger.Baselines["istio-system/istiod"]), "upgrade istio 54a2fa73 dc5ddd22 & Deployed:1 & Written:2")
}
