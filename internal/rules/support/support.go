// Package support sets an installed mesh against its vendor's calendar. It takes values and returns values.
package support

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/model"
)

// Question asks what is due of one control plane.
type Question struct {
	Profile  *model.Profile
	Calendar facts.Support
	Home     string
	Version  string
	// Offered are the versions that there are charts of, if that is known.
	Offered      []string
	Certificates []checks.Held
	Now          time.Time
	Within       time.Duration
	// Kubernetes is the cluster's version, and NextKubernetes the one that it is to get, or "".
	Kubernetes, NextKubernetes string
}

// Answer returns the outlook, with an error for each thing that is due.
func (q Question) Answer() (model.Outlook, model.Findings) {
	o := model.Outlook{
		Mesh: q.Profile.Name, Version: q.Version, AsOf: q.Calendar.AsOf, Certificates: []model.HeldCertificate{},
	}
	own := checks.Line(q.Profile, q.Version)
	for _, version := range checks.NewestOfLines(q.Profile, q.Offered) {
		if !checks.AtLeast(q.Profile, version, q.Version) {
			continue
		}
		if o.NewestMinor = version; checks.Line(q.Profile, version) == own {
			o.NewestPatch = version
		}
	}
	var line facts.Line
	if at := slices.IndexFunc(q.Calendar.Lines, func(l facts.Line) bool { return l.Line == own }); at >= 0 {
		line = q.Calendar.Lines[at]
	}
	o.Kubernetes = strings.Join(line.Kubernetes, "-")
	var ending string
	o.SupportEnds, ending = q.end(own, line, o.NewestMinor)
	findings := q.kubernetes(line)
	if ending != "" {
		findings = append(findings, q.due(model.Error, ending).Advised("", q.upgrade(o.NewestMinor)...))
	}
	for _, held := range q.Certificates {
		o.Certificates = append(o.Certificates, held.Summary())
		findings = append(findings, q.expiry(held)...)
	}
	return o, findings
}

func (q Question) upgrade(newest string) []string {
	if newest == "" || newest == q.Version || q.Profile.EndOfLife != "" {
		return nil
	}
	command := []string{"meshctl", "upgrade", q.Profile.Name, "--version", newest}
	if checks.VersionStep(q.Profile, model.Ref{}, q.Version, newest, q.Profile.Versions.MaxStep).Has(model.Blocker) {
		return append(command, "--stepwise")
	}
	return command
}

func (q Question) due(severity model.Severity, message string) model.Finding {
	return model.Finding{
		Code: model.EndOfSupport, Severity: severity, Object: model.NamespaceRef(q.Home), Message: message,
	}
}

// end says when support ends, and words that as a finding if it is due.
func (q Question) end(own string, line facts.Line, newest string) (ends, due string) {
	name, lines := q.Profile.Title+" "+own, q.Calendar.Lines
	day, err := time.Parse(time.DateOnly, line.Ends)
	switch {
	case q.Profile.EndOfLife != "":
		return "ended", q.Profile.EndOfLife
	case line.EndsWith != "" && checks.AtLeast(q.Profile, newest, line.EndsWith):
		return "with " + line.EndsWith, fmt.Sprintf("Support for %s ended when %s came out.", name, line.EndsWith)
	case line.EndsWith != "":
		return "with " + line.EndsWith, ""
	case len(lines) > 0 && lines[0].Ends != "" && checks.IsDowngrade(lines[0].Line, own):
		return "before " + lines[0].Ends, fmt.Sprintf("Support for %s ended before %s.", name, lines[0].Ends)
	case err != nil:
		return "", ""
	}
	past, future := "ended", "ends"
	if ends = line.Ends; line.Expected {
		ends, past, future = ends+", expected", "was expected to end", "is expected to end"
	}
	if q.Now.After(day.AddDate(0, 0, 1)) {
		due = fmt.Sprintf("Support for %s %s on %s.", name, past, line.Ends)
	} else if day.Sub(q.Now) <= q.Within {
		due = fmt.Sprintf("Support for %s %s on %s.", name, future, line.Ends)
	}
	return ends, due
}

var kubernetesLine = regexp.MustCompile(`^v?(\d+\.\d+)($|[.+-])`)

// KubernetesLine returns the minor version of one such as "v1.34.3-gke.1", or "" for text that is none.
func KubernetesLine(version string) string {
	return append(kubernetesLine.FindStringSubmatch(version), "", "")[1]
}

func (q Question) kubernetes(line facts.Line) model.Findings {
	version, severity := KubernetesLine(cmp.Or(q.NextKubernetes, q.Kubernetes)), model.Warning
	if q.NextKubernetes != "" {
		severity = model.Error
	}
	switch {
	case len(line.Kubernetes) == 0 && q.NextKubernetes != "":
		f := q.due(model.Warning, fmt.Sprintf("Whether %s %s supports Kubernetes %s is not known.", q.Profile.Title,
			q.Version, version))
		f.Code = model.Unverified
		return model.Findings{f}
	case len(line.Kubernetes) == 0,
		!checks.IsDowngrade(line.Kubernetes[0], version) && !checks.IsDowngrade(version, line.Kubernetes[1]):
		return nil
	}
	f := q.due(severity, fmt.Sprintf("%s %s supports Kubernetes %s to %s, and not %s.", q.Profile.Title, line.Line,
		line.Kubernetes[0], line.Kubernetes[1], version))
	for _, later := range q.Calendar.Lines {
		if len(later.Kubernetes) > 0 && checks.IsDowngrade(later.Line, line.Line) &&
			!checks.IsDowngrade(later.Kubernetes[0], version) && !checks.IsDowngrade(version, later.Kubernetes[1]) {
			return model.Findings{f.Advised("The first line that does is " + later.Line + ".")}
		}
	}
	return model.Findings{f}
}

// expiry leaves alone what cert-manager renews, until that is overdue.
func (q Question) expiry(held checks.Held) model.Findings {
	renewed := held.Holder.Annotations["cert-manager.io/certificate-name"] != "" && held.Role != "anchor"
	// A bundle may keep an old root beside the one that signs.
	superseded := held.Role == "anchor" && slices.ContainsFunc(q.Certificates, func(other checks.Held) bool {
		return other.Role == "anchor" && !other.Equal(held.Certificate)
	}) && !slices.ContainsFunc(q.Certificates, func(other checks.Held) bool {
		return other.Role == "issuer" && other.CheckSignatureFrom(held.Certificate) == nil
	})
	left := held.NotAfter.Sub(q.Now)
	if left > q.Within || renewed && !checks.Expiring(held.Certificate, q.Now) || superseded {
		return nil
	}
	when := "expires in " + prose.Age(left) + ","
	if left < 0 {
		when = "expired"
	}
	return model.Findings{model.Finding{
		Code: model.CertificateExpiry, Severity: model.Error, Object: held.Holder.Ref,
		Message: fmt.Sprintf("Certificate %q in %s %s on %s.", held.Subject.CommonName, held.Holder.Ref, when,
			held.NotAfter.Format(time.DateOnly)),
	}.Advised("Replace it; see:", "meshctl", "explain", "certificate-expiry")}
}
