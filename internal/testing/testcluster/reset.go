package testcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// beginning is what a cluster held when it had started.
type beginning struct {
	objects       map[string][]byte
	groups, files []string
}

// madeAgain are the keys that the controllers and the node write when they start, which shows that they have.
var madeAgain = []string{
	"/registry/minions/", "/registry/serviceaccounts/default/", "/registry/configmaps/default/", "/registry/events/",
}

// ownLease is renewed by the API server all the time.
const ownLease = "/registry/leases/kube-system/apiserver-"

func (c *Cluster) noteBeginning(ctx context.Context) error {
	stored, storedErr := c.stored(ctx)
	groups, groupsErr := c.groupVersions()
	entries, err := os.ReadDir(c.Dir)
	c.beginning = beginning{objects: map[string][]byte{}, groups: groups, files: []string{"audit.log"}}
	for key, value := range stored {
		if !slices.ContainsFunc(madeAgain, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			c.beginning.objects[key] = value
		}
	}
	for _, entry := range entries {
		c.beginning.files = append(c.beginning.files, entry.Name())
	}
	return errors.Join(storedErr, groupsErr, err)
}

// Reset puts the cluster back as it started, with new controllers and a new node. It rewrites etcd beneath the API
// server, whose start would cost several seconds of processor time.
func (c *Cluster) Reset() error {
	c.stop()
	c.controllers.kill()
	_ = c.Node.listener.Close()
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	// The API server reloads admission policies once a second, and its own controllers may write meanwhile.
	const quiet = 1200 * time.Millisecond
	for began, changed := time.Now(), time.Now(); time.Since(changed) < quiet; time.Sleep(quiet / 4) {
		wrote, err := c.rewind(ctx)
		if err != nil {
			return err
		}
		if groups, err := c.groupVersions(); wrote || err != nil || !slices.Equal(groups, c.beginning.groups) {
			changed = time.Now()
		}
		if time.Since(began) > 10*time.Second {
			return errors.New("the API server did not come to rest")
		}
	}
	entries, err := os.ReadDir(c.Dir)
	for _, entry := range entries {
		if !slices.Contains(c.beginning.files, entry.Name()) {
			err = errors.Join(err, os.RemoveAll(c.path(entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	return c.startControllers(ctx)
}

// rewind reports whether etcd differed from its beginning.
func (c *Cluster) rewind(ctx context.Context) (wrote bool, err error) {
	stored, err := c.stored(ctx)
	var errs []error
	// Backwards, a Service goes before its address and most custom resources before their CRD.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(stored))) {
		if c.beginning.objects[key] == nil {
			_, err := c.etcd.Server.DeleteRange(ctx, &etcdserverpb.DeleteRangeRequest{Key: []byte(key)})
			errs = append(errs, err)
		}
	}
	for key, value := range c.beginning.objects {
		if !bytes.Equal(stored[key], value) {
			_, err := c.etcd.Server.Put(ctx, &etcdserverpb.PutRequest{Key: []byte(key), Value: value})
			errs = append(errs, err)
		}
	}
	return len(errs) > 0, errors.Join(append(errs, err)...)
}

func (c *Cluster) stored(ctx context.Context) (map[string][]byte, error) {
	all, err := c.etcd.Server.Range(ctx,
		&etcdserverpb.RangeRequest{Key: []byte("/registry/"), RangeEnd: []byte("/registry0")})
	if err != nil {
		return nil, fmt.Errorf("read etcd: %w", err)
	}
	values := map[string][]byte{}
	for _, pair := range all.Kvs {
		if key := string(pair.Key); !strings.HasPrefix(key, ownLease) {
			values[key] = pair.Value
		}
	}
	return values, nil
}

func (c *Cluster) groupVersions() ([]string, error) {
	groups, err := c.Client.Discovery().ServerGroups()
	if err != nil {
		return nil, err
	}
	return slices.Sorted(slices.Values(metav1.ExtractGroupVersions(groups))), nil
}
