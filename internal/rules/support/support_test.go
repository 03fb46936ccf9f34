package support_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/internal/rules/support"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestWhatIsDue(t *testing.T) {
	now := time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)
	calendar := facts.Support{Lines: []facts.Line{
		{Line: "1.26", Ends: "2026-01-01"},
		{Line: "1.27", Ends: "2026-06-20", Expected: true},
		{Line: "1.28", EndsWith: "1.30"},
		{Line: "1.29", Ends: "2027-01-01", Kubernetes: []string{"1.30", "1.34"}},
		{Line: "1.30", EndsWith: "1.32", Kubernetes: []string{"1.32", "1.36"}},
	}}
	held := func(role string, days int, annotation string) checks.Held {
		return checks.Held{
			Role: role, Certificate: sketch.NewCertificate(t, role, now.AddDate(0, 0, days), nil).Certificate,
			Holder: &model.Object{Annotations: map[string]string{annotation: "a"}},
		}
	}
	const ends, expires, renewed = "error end-of-support & ", "error certificate-expiry & ", "cert-manager.io/certificate-name"
	for name, c := range map[string]struct {
		version, kubernetes, outlook, want string
		certificates                       []checks.Held
	}{
		"supported":           {version: "1.29.1", outlook: "1.29.6 1.30.3 2027-01-01"},
		"ended":               {version: "1.26.0", outlook: "2026-01-01", want: ends + "ended on 2026-01-01 & --version 1.30.3 --stepwise"},
		"before the table":    {version: "1.20.0", outlook: "before 2026-01-01", want: ends + "ended before"},
		"after the table":     {version: "1.40.0", outlook: "[  ]"},
		"soon":                {version: "1.27.0", outlook: "2026-06-20, expected", want: ends + "is expected to end"},
		"by a release":        {version: "1.28.0", outlook: "with 1.30", want: ends + "when 1.30 came out"},
		"by a later release":  {version: "1.30.3", outlook: "with 1.32"},
		"next Kubernetes":     {version: "1.29.6", outlook: "1.29.6", kubernetes: "1.35", want: ends + "and not 1.35 & that does is 1.30"},
		"far Kubernetes":      {version: "1.29.6", outlook: "1.29.6", kubernetes: "v1.40.1-gke.1", want: ends + "and not 1.40 & no that does"},
		"unknown range":       {version: "1.40.0", outlook: "[  ]", kubernetes: "1.35", want: "warning unverified"},
		"expiring":            {version: "1.30.3", outlook: "1.30.3", want: expires + "expires in", certificates: []checks.Held{held("issuer", 20, "")}},
		"expired":             {version: "1.30.3", outlook: "1.30.3", want: expires + "expired on", certificates: []checks.Held{held("issuer", -1, renewed)}},
		"outside the window":  {version: "1.30.3", outlook: "1.30.3", certificates: []checks.Held{held("issuer", 40, "")}},
		"a root left in vain": {version: "1.30.3", outlook: "1.30.3", certificates: []checks.Held{held("anchor", 5, ""), held("anchor", 300, "")}},
	} {
		t.Run(name, func(t *testing.T) {
			outlook, findings := support.Question{
				Profile: sketch.Profile(t, "istio"), Calendar: calendar, Version: c.version, Now: now, Within: 30 * 24 * time.Hour,
				Offered: []string{"1.29.6", "1.31.0-rc.1", "1.29.2", "1.30.3"}, Kubernetes: "v1.34.3", NextKubernetes: c.kubernetes,
				Certificates: c.certificates,
			}.Answer()
			sketch.Expect(t, fmt.Sprint([]string{outlook.NewestPatch, outlook.NewestMinor, outlook.SupportEnds}), c.outlook)
			sketch.ExpectFindings(t, findings, c.want)
		})
	}
}
