package helm

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/meshctl/meshctl/internal/prose"
)

// offer is one version of a chart that a source has.
type offer struct {
	version    string
	appVersion string
	created    time.Time
	// place tells apart the folders of a source that holds several sets of charts.
	place string
	fetch func() (*Chart, error)
}

type source interface {
	// offered lists a chart's versions. A source that finds one of the likely ones need not list the rest.
	offered(name string, likely []string) ([]offer, error)
}

// FetchError says that a remote source did not answer, as opposed to lacking what was asked of it.
type FetchError struct {
	Source string
	Err    error
}

func (e *FetchError) Error() string {
	return fmt.Sprintf("cannot get charts from %s: %v. Without access to it, use --charts with a folder or a mirror",
		e.Source, e.Err)
}

func (e *FetchError) Unwrap() error { return e.Err }

// Redacted drops any credentials from an address.
func Redacted(location string) string {
	if address, err := url.Parse(location); err == nil && address.Host != "" {
		address.User, address.RawQuery = nil, ""
		return address.String()
	} else if strings.Contains(location, "://") {
		return "the given address"
	}
	return location
}

func openSource(location string) (source, error) {
	switch {
	case strings.HasPrefix(location, "oci://"):
		return &ociSource{location: strings.TrimSuffix(location, "/")}, nil
	case strings.Contains(location, "://"), !exists(location) && configuredRepository(location) != nil:
		return openRepository(location)
	}
	return openFolder(location)
}

// Source is a place that charts come from.
type Source struct {
	location string
	from     source
	lead     *offer
}

// OpenSource reads a folder's list of charts, or a repository's index.
func OpenSource(location string) (*Source, error) {
	from, err := openSource(location)
	return &Source{location: location, from: from}, err
}

// Lead returns the control plane's chart. It must match one of versions, as its own or as the application's,
// and is the newest if none is given.
func (s *Source) Lead(name string, versions []string) (*Chart, error) {
	return s.fetchLead(name, versions, func(offers []offer) (*offer, error) { return choose(offers, versions) })
}

// Installed is Lead for the version that is installed. With orOnly, a source that has just one other means that.
func (s *Source) Installed(name string, versions []string, orOnly bool) (*Chart, error) {
	return s.fetchLead(name, versions, func(offers []offer) (*offer, error) {
		chosen, err := choose(offers, versions)
		switch {
		case err == nil:
			return chosen, nil
		case orOnly && offers[0].version == offers[len(offers)-1].version:
			return &offers[0], nil
		}
		return nil, fmt.Errorf("a change of values keeps the installed version, and there is %w; name one with "+
			"--version", err)
	})
}

func (s *Source) fetchLead(name string, likely []string, pick func([]offer) (*offer, error)) (*Chart, error) {
	chosen, chart, err := s.fetch(name, likely, pick)
	if err == nil {
		// A registry's tags say nothing of the application, and a wrapper's version is its own.
		lead := *chosen
		lead.appVersion, s.lead = chart.AppVersion(), &lead
	}
	return chart, err
}

// Offer is one version of a chart, with that of the application if the source tells it.
type Offer struct{ Chart, Version string }

// Offers lists a chart's versions, the newest first.
func (s *Source) Offers(name string) (all []Offer, err error) {
	offers, err := s.from.offered(name, nil)
	for _, o := range newestFirst(offers) {
		all = append(all, Offer{Chart: o.version, Version: cmp.Or(o.appVersion, o.version)})
	}
	return all, err
}

// Named returns a chart in one version of its own.
func (s *Source) Named(name, version string) (*Chart, error) {
	_, chart, err := s.fetch(name, []string{version}, func(offers []offer) (*offer, error) {
		return choose(offers, []string{version})
	})
	return chart, err
}

// Within returns a chart in the newest version that a range allows. Without one, the source must have only one.
func (s *Source) Within(name, versions string) (*Chart, error) {
	_, chart, err := s.fetch(name, []string{versions}, func(offers []offer) (*offer, error) {
		allowed, err := semver.NewConstraint(versions)
		at := slices.IndexFunc(offers, func(o offer) bool {
			version, invalid := semver.NewVersion(o.version)
			return o.version == versions || err == nil && invalid == nil && allowed.Check(version)
		})
		switch {
		case at >= 0:
			return &offers[at], nil
		case err != nil && len(offers) == 1:
			return &offers[0], nil
		}
		return nil, noVersion(offers, cmp.Or(versions, "that is certain to be meant"))
	})
	return chart, err
}

// Companion returns the version of a chart that belongs with the lead.
// paired is the one that the profile lists, if any.
func (s *Source) Companion(name, paired string) (*Chart, error) {
	guessed := false
	_, chart, err := s.fetch(name, []string{cmp.Or(paired, s.lead.version)},
		func(offers []offer) (chosen *offer, err error) {
			chosen, guessed, err = accompany(offers, s.lead, paired)
			return chosen, err
		})
	if err == nil {
		chart.Guessed = guessed && chart.AppVersion() != s.lead.appVersion
	}
	return chart, err
}

func (s *Source) fetch(name string, likely []string, pick func([]offer) (*offer, error)) (*offer, *Chart, error) {
	offers, err := s.from.offered(name, likely)
	if err != nil {
		return nil, nil, err
	}
	if len(offers) == 0 {
		return nil, nil, fmt.Errorf("chart %s in %s: there is no chart of that name", name, Redacted(s.location))
	}
	chosen, err := pick(newestFirst(offers))
	if err != nil {
		return nil, nil, fmt.Errorf("chart %s in %s: %w", name, Redacted(s.location), err)
	}
	chart, err := chosen.fetch()
	if err == nil {
		err = chart.Open()
	}
	return chosen, chart, err
}

func newestFirst(offers []offer) []offer {
	parsed := func(o offer) *semver.Version {
		if version, err := semver.NewVersion(o.version); err == nil {
			return version
		}
		return semver.New(0, 0, 0, "", "")
	}
	slices.SortStableFunc(offers, func(a, b offer) int { return parsed(b).Compare(parsed(a)) })
	return offers
}

func choose(offers []offer, versions []string) (*offer, error) {
	if len(versions) == 0 {
		return &offers[max(0, slices.IndexFunc(offers, func(o offer) bool {
			return !strings.Contains(o.version, "-")
		}))], nil
	}
	i := slices.IndexFunc(offers, func(o offer) bool {
		return slices.Contains(versions, o.version) || slices.Contains(versions, withoutBuild(o.version)) ||
			slices.Contains(versions, o.appVersion)
	})
	if i < 0 {
		return nil, noVersion(offers, versions[0])
	}
	return &offers[i], nil
}

// accompany finds the offer that belongs with the lead, and says whether that is only a guess.
func accompany(offers []offer, lead *offer, paired string) (chosen *offer, guessed bool, err error) {
	const otherwise = "; --chart-version COMPONENT:VERSION chooses one"
	certain := []func(offer) bool{
		func(o offer) bool { return o.appVersion != "" && o.appVersion == lead.appVersion },
		func(o offer) bool { return o.version == cmp.Or(paired, lead.version) },
	}
	for _, test := range certain {
		if i := slices.IndexFunc(offers, test); i >= 0 {
			return &offers[i], false, nil
		}
	}
	if paired != "" {
		return nil, false, fmt.Errorf("%w%s",
			noVersion(offers, paired+", which belongs to "+lead.appVersion), otherwise)
	}
	// A chart with numbers of its own may belong with the lead if it lies beside it, or was the newest when the lead
	// came out.
	i := slices.IndexFunc(offers, func(o offer) bool {
		return (o.appVersion == "" || len(offers) == 1) && o.place == lead.place &&
			!o.created.After(lead.created.Add(24*time.Hour))
	})
	if i < 0 {
		return nil, false, fmt.Errorf("%w%s", noVersion(offers, cmp.Or(lead.appVersion, lead.version)), otherwise)
	}
	return &offers[i], true, nil
}

func noVersion(offers []offer, wanted string) error {
	var available []string
	for _, o := range offers {
		available = append(available, cmp.Or(o.appVersion, o.version))
	}
	return fmt.Errorf("no version %s; it has %s", wanted, prose.Some(available, 10))
}
