package helm

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/model"
)

// ReadProxySettings fills in when a control plane's release gave proxies other settings than it does now.
// Its oldest record stands for all the time before it.
func ReadProxySettings(
	ctx context.Context, c *cluster.Client, s *model.Snapshot, profile *model.Profile, r *model.Release,
) error {
	revisions, err := ReadRevisions(ctx, c, r)
	if err != nil {
		return err
	}
	r.OtherProxySettings = nil
	present := revisions[len(revisions)-1].stored.proxySettings(s, profile)
	var from time.Time
	for i, next := range revisions[1:] {
		// A record that was restored is younger than its deployment.
		times := []time.Time{next.stored.source.Created, next.Time.Truncate(time.Second)}
		until := slices.MinFunc(times, time.Time.Compare)
		if !maps.Equal(revisions[i].stored.proxySettings(s, profile), present) {
			r.OtherProxySettings = append(r.OtherProxySettings, model.Period{From: from, Until: until})
		}
		from = until
	}
	return nil
}

func (stored *record) proxySettings(s *model.Snapshot, profile *model.Profile) settings.Fields {
	found := settings.Fields{}
	for _, doc := range documents(stored.Manifest) {
		declared, _ := declare(s, stored.Namespace, doc)
		if len(declared) != 1 {
			continue
		}
		ref := declared[0].Ref
		proxy := fieldsOf(profile.Settings.Proxy, ref)
		if proxy == "" {
			continue
		}
		objects, _ := parseObjects(doc)
		for _, o := range objects {
			for path, value := range settings.Flatten(o) {
				if proxy.Matches(path) {
					found[ref.String()+" "+path] = value
				}
			}
		}
	}
	return found
}
