package helm

import (
	"fmt"
	"slices"
	"sync"

	"github.com/meshctl/meshctl/internal/memo"
)

// remembered is more sources, and more questions to one, than a command has.
const remembered = 1000

// Sources lets the clusters of one command share what they fetch, so that a repository is asked once and all get the
// same charts. A nil one shares nothing.
type Sources struct{ opened *memo.Cache[source] }

// NewSources returns one that has fetched nothing.
func NewSources() *Sources { return &Sources{opened: memo.New[source](remembered)} }

// Open is OpenSource.
func (s *Sources) Open(location string) (*Source, error) {
	if s == nil {
		return OpenSource(location)
	}
	from, err := s.opened.Get(location, func() (source, error) {
		from, err := openSource(location)
		return &sharedSource{from: from, offers: memo.New[[]offer](remembered)}, err
	})
	return &Source{location: location, from: from}, err
}

type sharedSource struct {
	// mu gives Helm's clients one caller at a time.
	mu     sync.Mutex
	from   source
	offers *memo.Cache[[]offer]
}

func (s *sharedSource) offered(name string, likely []string) ([]offer, error) {
	offers, err := s.offers.Get(fmt.Sprintf("%q %q", name, likely), func() ([]offer, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		offers, err := s.from.offered(name, likely)
		offers = slices.Clone(offers)
		for i := range offers {
			offers[i].fetch = s.once(offers[i].fetch)
		}
		return offers, err
	})
	return slices.Clone(offers), err
}

// once gives each caller a Chart of its own, with the same files.
func (s *sharedSource) once(fetch func() (*Chart, error)) func() (*Chart, error) {
	fetched := sync.OnceValues(func() (*Chart, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		chart, err := fetch()
		if err != nil {
			return nil, err
		}
		return chart, chart.Open()
	})
	return func() (*Chart, error) {
		chart, err := fetched()
		if err != nil {
			return nil, err
		}
		return new(*chart), nil
	}
}
