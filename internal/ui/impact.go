package ui

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// showImpact names what restarts, with those that carry traffic first and applications next, and the certificates that
// change.
func (s *Screen) showImpact(impact *model.Impact, steps []plan.Step) {
	if impact == nil || len(impact.Restarts)+len(impact.Certificates) == 0 {
		return
	}
	s.blank()
	s.line("", s.bold, "Impact")
	traffic := slices.DeleteFunc(slices.Clone(impact.Restarts), func(r model.Restart) bool { return !r.Traffic })
	others := slices.DeleteFunc(slices.Clone(impact.Restarts), func(r model.Restart) bool { return r.Traffic })
	rolled := map[model.Ref]int{}
	for _, step := range steps {
		if step.Action == plan.Roll {
			rolled[step.Object] = 1
		}
	}
	slices.SortStableFunc(others, func(a, b model.Restart) int { return rolled[b.Object] - rolled[a.Object] })
	for _, restarts := range [][]model.Restart{traffic, others} {
		for _, group := range groupBy(restarts, func(r model.Restart) int { return r.Times }) {
			s.line("  ", s.plain, s.wordRestarts(group))
		}
	}
	const usual = 8
	shown := min(s.limit(usual, len(impact.Certificates)), len(impact.Certificates))
	for _, c := range impact.Certificates[:shown] {
		role := cmp.Or(map[string]string{"serving": "certificate"}[c.Role], c.Role)
		s.line("  ", s.plain, fmt.Sprintf("Replace the %s in %s:", role, c.Object))
		if c.New.Subject == c.Old.Subject && c.New.Key == c.Old.Key {
			s.line("      ", s.plain, wordCertificate(c.Old)+" → a new one like it, until "+day(c.New.NotAfter))
		} else {
			s.line("      ", s.plain, wordCertificate(c.Old)+" → "+wordCertificate(c.New))
		}
	}
	if rest := len(impact.Certificates) - shown; rest > 0 {
		s.line("  ", s.dim, fmt.Sprintf("… and %s; -v lists them.", prose.Count(rest, "more certificate")))
	}
}

func (s *Screen) wordRestarts(group []model.Restart) string {
	pods, names := 0, make([]string, len(group))
	for i, r := range group {
		pods, names[i] = pods+r.Pods, r.Object.Path()
	}
	text := fmt.Sprintf("Restart %s (%s)", prose.Count(len(group), "workload"), prose.Count(pods, "pod"))
	if group[0].Traffic {
		text += " in the path of traffic"
	}
	if group[0].Times > 1 {
		text += fmt.Sprintf(", %d times", group[0].Times)
	}
	return text + ": " + prose.Some(names, s.limit(8, len(names)))
}

func wordCertificate(c model.CertificateSummary) string {
	if c.NotAfter.IsZero() {
		return "one that is yet to be issued"
	}
	return fmt.Sprintf("%s, %s, until %s", cmp.Or(c.Subject, "no subject"), c.Key, day(c.NotAfter))
}
