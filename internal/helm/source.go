package helm

import (
	"cmp"
	"errors"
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
	offered(name string) ([]offer, error)
}

// FetchError says that a remote source did not answer, as opposed to lacking what was asked of it.
type FetchError struct {
	Source string
	Err    error
}

func (e *FetchError) Error() string {
	return fmt.Sprintf("cannot get charts from %s: %v. Without access to it, use --charts with a folder or a mirror", e.Source, e.Err)
}

func (e *FetchError) Unwrap() error { return e.Err }

// redacted drops any credentials from an address.
func redacted(location string) string {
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

// Fetch returns the named charts, by name, in versions that belong together.
// The first name leads: it must match one of versions, as its own or as the application's, and is the newest if none is given.
func Fetch(location string, names, versions []string) (map[string]*Chart, error) {
	from, err := openSource(location)
	if err != nil {
		return nil, err
	}
	charts := map[string]*Chart{}
	var lead *offer
	for _, name := range names {
		if charts[name] != nil {
			continue
		}
		offers, err := from.offered(name)
		if err != nil {
			return nil, err
		}
		chosen, err := choose(newestFirst(offers), lead, versions)
		if err != nil {
			return nil, fmt.Errorf("chart %s in %s: %w", name, redacted(location), err)
		}
		if charts[name], err = chosen.fetch(); err != nil {
			return nil, err
		}
		lead = cmp.Or(lead, chosen)
	}
	return charts, nil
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

func choose(offers []offer, lead *offer, versions []string) (*offer, error) {
	if len(offers) == 0 {
		return nil, errors.New("there is no chart of that name")
	}
	tests := []func(offer) bool{func(o offer) bool { return !strings.Contains(o.version, "-") }, func(offer) bool { return true }}
	if len(versions) > 0 {
		tests = []func(offer) bool{func(o offer) bool {
			return slices.Contains(versions, o.version) || slices.Contains(versions, o.appVersion)
		}}
	}
	if lead != nil {
		tests = []func(offer) bool{
			func(o offer) bool { return o.appVersion != "" && o.appVersion == lead.appVersion },
			func(o offer) bool { return o.version == lead.version },
			// A chart with numbers of its own belongs with the lead if it lies beside it, or was the newest when the lead came out.
			func(o offer) bool {
				return (o.appVersion == "" || len(offers) == 1) && o.place == lead.place && !o.created.After(lead.created.Add(24*time.Hour))
			},
		}
	}
	for _, test := range tests {
		if i := slices.IndexFunc(offers, test); i >= 0 {
			return &offers[i], nil
		}
	}
	var available []string
	for _, o := range offers {
		available = append(available, cmp.Or(o.appVersion, o.version))
	}
	if lead != nil {
		versions = []string{cmp.Or(lead.appVersion, lead.version)}
	}
	return nil, fmt.Errorf("no version %s; it has %s", versions[0], prose.Some(available, 10))
}
