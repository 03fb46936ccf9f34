package testcluster

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
)

// Census lists every object in the cluster as "resource namespace/name", with its UID.
// It shares no code with meshctl's own look, which it is there to check.
func (c *Cluster) Census(ctx context.Context) (map[string]string, error) {
	lists, err := discovery.ServerPreferredResources(c.Client.Discovery())
	if err != nil && !errors.As(err, new(*discovery.ErrGroupDiscoveryFailed)) {
		return nil, err
	}
	client, err := metadata.NewForConfig(c.Config)
	if err != nil {
		return nil, err
	}
	census := map[string]string{}
	for _, list := range lists {
		groupVersion, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		for _, r := range list.APIResources {
			// IP addresses mirror Services, and the API server makes and collects them in its own time.
			if !slices.Contains(r.Verbs, "list") || !slices.Contains(r.Verbs, "delete") || r.Name == "events" ||
				r.Name == "ipaddresses" {
				continue
			}
			objects, err := client.Resource(groupVersion.WithResource(r.Name)).
				List(ctx, metav1.ListOptions{Limit: 100_000})
			if err != nil {
				return nil, err
			}
			for _, o := range objects.Items {
				// A restarted API server takes a new Lease for itself.
				// The history of runs grows with each, and has a test of its own.
				if o.Labels["apiserver.kubernetes.io/identity"] == "" &&
					o.Labels["meshctl.io/bookkeeping"] != "history" {
					census[r.Name+" "+o.Namespace+"/"+o.Name] = string(o.UID)
				}
			}
		}
	}
	return census, nil
}

// Difference lists what a later census has more ("+"), less ("-") or replaced ("~").
func Difference(before, after map[string]string) []string {
	var lines []string
	for name, uid := range after {
		if earlier, was := before[name]; !was {
			lines = append(lines, "+ "+name)
		} else if earlier != uid {
			lines = append(lines, "~ "+name)
		}
	}
	for name := range before {
		if _, is := after[name]; !is {
			lines = append(lines, "- "+name)
		}
	}
	slices.Sort(lines)
	return lines
}
