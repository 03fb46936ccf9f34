package rotate

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func usable(p identity.Pair) bool {
	return checks.SignedBy(identity.Parse(p.Issuer), identity.Parse(p.Anchor)) && identity.Matches(p.Issuer, p.IssuerKey)
}

func TestStoredRotationsOpen(t *testing.T) {
	const (
		trustBoth    = "anchor at trust-both, written true, trusts 2, old issuer true & "
		switchIssuer = "anchor at switch-issuer, written true, trusts 2, old issuer false & "
		given        = "self-signed false, 2 peers, 0 with an issuer"
		generated    = "self-signed false, 2 peers, 2 with an issuer"
	)
	for name, want := range map[string]string{
		"linkerd-trust-both":              trustBoth + "self-signed false, 0 peers",
		"linkerd-switch-issuer":           switchIssuer + "self-signed false, 0 peers",
		"linkerd-issuer-killed":           "issuer at switch-issuer, written false, trusts 1, old issuer false",
		"istio-trust-both":                trustBoth + "self-signed true",
		"istio-switch-issuer":             switchIssuer + "self-signed true",
		"fleet-trust-both-a":              trustBoth + given,
		"fleet-trust-both-b":              trustBoth + given,
		"fleet-generated-trust-both-a":    trustBoth + generated,
		"fleet-generated-trust-both-b":    trustBoth + generated,
		"fleet-generated-switch-issuer-a": switchIssuer + generated,
		"fleet-generated-switch-issuer-b": switchIssuer + generated,
	} {
		t.Run(name, func(t *testing.T) {
			var job Job
			if err := json.Unmarshal(recorded.ReadJob(t, name).Rotation, &job); err != nil {
				t.Fatal(err)
			}
			if !usable(job.Old) || !usable(job.New) || identity.Same(job.Old.Issuer, job.New.Issuer) {
				t.Fatal("the job lacks two identities, each with its issuer's key")
			}
			issuers := 0
			for id, peer := range job.Peers {
				if peer.Old != (Member{What: job.What, Job: job}).hashOfOld() {
					t.Errorf("cluster %s no longer counts as having had the same anchor", id)
				}
				if usable(peer.Next) && identity.Same(peer.Next.Anchor, job.New.Anchor) {
					issuers++
				}
			}
			wanted := job.Wanted()
			sketch.Expect(t, fmt.Sprintf(
				"%s at %s, written %t, trusts %d, old issuer %t\nself-signed %t, %d peers, %d with an issuer",
				job.What, job.Stage, job.Written, len(identity.Parse(wanted.Anchor)),
				identity.Same(wanted.Issuer, job.Old.Issuer), job.SelfSigned, len(job.Peers), issuers), want)
		})
	}
}
