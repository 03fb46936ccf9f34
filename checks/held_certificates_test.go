package checks

import (
	"fmt"
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestHeldCertificatesHaveRoles(t *testing.T) {
	ends := time.Date(2040, time.March, 1, 0, 0, 0, 0, time.UTC)
	root := sketch.NewCertificate(t, "root", ends, nil)
	plugged := func(certificates ...*sketch.Certificate) sketch.Change {
		return sketch.All(sketch.Add("v1", "Secret", "istio-system/cacerts", ""), sketch.Holding("Secret istio-system/cacerts", "ca-cert.pem", certificates...))
	}
	sketch.Table{
		"none read":       sketch.Gives(""),
		"signs by itself": sketch.Gives("anchor CN=root ECDSA P-256 2040 & issuer CN=root", plugged(root)),
		"an intermediate": sketch.Gives("issuer CN=middle & no anchor", plugged(sketch.NewCertificate(t, "middle", ends, root))),
	}.Check(t, "istio", func(s *model.Snapshot) (text string) {
		inv := cleanup.NewInventory(s)
		for _, held := range HeldCertificates(inv, cleanup.FindMesh(inv, sketch.Profile(t, "istio"))) {
			c := held.Summary()
			text += fmt.Sprintln(c.Role, c.Subject, c.Key, c.NotAfter.Year())
		}
		return text
	})
}
