package helm

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/getter"
	"helm.sh/helm/v4/pkg/registry"
	repo "helm.sh/helm/v4/pkg/repo/v1"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/model"
)

const fetchTimeout = 2 * time.Minute

// configuredRepository finds a repository in Helm's own list, by name or address, for the sake of its credentials.
func configuredRepository(location string) *repo.Entry {
	path := cli.New().RepositoryConfig
	if files.CheckSettings(path) != nil {
		return nil
	}
	if file, err := repo.LoadFile(path); err == nil {
		for _, entry := range file.Repositories {
			if entry.Name == location || strings.TrimSuffix(entry.URL, "/") == strings.TrimSuffix(location, "/") {
				return entry
			}
		}
	}
	return nil
}

// fetchError keeps credentials that were written into the address out of the message.
func fetchError(location string, err error) error {
	text := err.Error()
	if address, parseErr := url.Parse(location); parseErr != nil {
		text = "the address is malformed"
	} else if address.User != nil {
		text = strings.ReplaceAll(text, address.User.String()+"@", "")
	}
	return &FetchError{Source: Redacted(location), Err: errors.New(text)}
}

type repository struct {
	*repo.ChartRepository
	index *repo.IndexFile
}

// indexCache keeps the clusters of a fleet from reading an index while another rewrites it.
var indexCache sync.Mutex

func openRepository(location string) (*repository, error) {
	settings := cli.New()
	if err := files.CheckSettings(settings.RepositoryConfig); err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(location))
	entry := cmp.Or(configuredRepository(location),
		&repo.Entry{Name: fmt.Sprintf("meshctl-%x", sum[:6]), URL: location})
	remote, err := repo.NewChartRepository(entry, getter.All(settings))
	if err != nil {
		return nil, fetchError(entry.URL, err)
	}
	remote.CachePath = settings.RepositoryCache
	indexCache.Lock()
	defer indexCache.Unlock()
	checked := *remote
	checked.Client = checkedIndex{remote.Client}
	path, err := checked.DownloadIndexFile()
	if err != nil {
		return nil, fetchError(entry.URL, err)
	}
	index, err := repo.LoadIndexFile(path)
	if err != nil {
		return nil, fetchError(entry.URL, err)
	}
	return &repository{ChartRepository: remote, index: index}, nil
}

func (r *repository) offered(name string, _ []string) ([]offer, error) {
	var offers []offer
	for _, entry := range r.index.Entries[name] {
		if len(entry.URLs) > 0 {
			offers = append(offers, offer{
				version: entry.Version, appVersion: entry.AppVersion, created: entry.Created,
				fetch: func() (*Chart, error) { return r.download(entry) },
			})
		}
	}
	return offers, nil
}

func (r *repository) download(entry *repo.ChartVersion) (*Chart, error) {
	config := r.Config
	address, err := repo.ResolveReferenceURL(config.URL, entry.URLs[0])
	if err != nil {
		return nil, fetchError(config.URL, err)
	}
	if reference, inRegistry := strings.CutPrefix(address, "oci://"); inRegistry {
		if model.ImageTag(reference) == "" && !strings.Contains(reference, "@") {
			reference += ":" + entry.Version
		}
		return (&ociSource{location: address}).pull(reference)
	}
	archive, err := r.Client.Get(address, getter.WithURL(config.URL), getter.WithTimeout(fetchTimeout),
		getter.WithBasicAuth(config.Username, config.Password),
		getter.WithPassCredentialsAll(config.PassCredentialsAll),
		getter.WithTLSClientConfig(config.CertFile, config.KeyFile, config.CAFile),
		getter.WithInsecureSkipVerifyTLS(config.InsecureSkipTLSVerify))
	if err != nil {
		return nil, fetchError(config.URL, err)
	}
	if digest := fmt.Sprintf("%x", sha256.Sum256(archive.Bytes())); entry.Digest != "" &&
		strings.TrimPrefix(entry.Digest, "sha256:") != digest {
		return nil, fetchError(config.URL, fmt.Errorf("%s %s does not match its digest in the index",
			entry.Name, entry.Version))
	}
	return fromArchive(Redacted(address), archive.Bytes())
}

type ociSource struct {
	location  string
	plainHTTP bool
}

func (s *ociSource) client() (*registry.Client, error) {
	options := []registry.ClientOption{
		registry.ClientOptCredentialsFile(cli.New().RegistryConfig), registry.ClientOptWriter(io.Discard),
		registry.ClientOptEnableCache(true),
		registry.ClientOptHTTPClient(&http.Client{Timeout: fetchTimeout}),
	}
	if s.plainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	return registry.NewClient(options...)
}

func (s *ociSource) onLoopback() bool {
	address, err := url.Parse(s.location)
	return err == nil && (address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback())
}

// call does something with a client. As with container tools, only a registry on this machine may go without TLS.
func (s *ociSource) call(do func(*registry.Client) error) error {
	client, err := s.client()
	if err == nil {
		err = do(client)
	}
	if errors.Is(err, http.ErrSchemeMismatch) && s.onLoopback() && !s.plainHTTP {
		s.plainHTTP = true
		return s.call(do)
	} else if err != nil {
		return fetchError(s.location, err)
	}
	return nil
}

func (s *ociSource) pull(reference string) (*Chart, error) {
	var pulled *registry.PullResult
	err := s.call(func(client *registry.Client) (err error) {
		pulled, err = client.Pull(reference)
		return err
	})
	if err != nil {
		return nil, err
	}
	return fromArchive(Redacted("oci://"+reference), pulled.Chart.Data)
}

// offered pulls an exact version without listing tags, which some registries refuse.
func (s *ociSource) offered(name string, likely []string) ([]offer, error) {
	reference := strings.TrimPrefix(s.location, "oci://") + "/" + name
	for _, tag := range likely {
		if _, err := semver.StrictNewVersion(tag); err != nil {
			continue
		}
		if chart, err := s.pull(reference + ":" + tag); err == nil {
			return []offer{{version: tag, fetch: func() (*Chart, error) { return chart, nil }}}, nil
		}
	}
	var tags []string
	err := s.call(func(client *registry.Client) (err error) {
		tags, err = client.Tags(reference)
		return err
	})
	offers := make([]offer, len(tags))
	for i, tag := range tags {
		offers[i] = offer{version: tag, fetch: func() (*Chart, error) { return s.pull(reference + ":" + tag) }}
	}
	return offers, err
}
