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

// ownLease is renewed by the API server all the time.
const ownLease = "/registry/leases/kube-system/apiserver-"

func (c *Cluster) noteBeginning(ctx context.Context) error {
	// The controllers fill in the aggregated ClusterRoles in their own time.
	stored, storedErr := c.stored(ctx)
	for earlier := map[string][]byte(nil); storedErr == nil && !maps.EqualFunc(earlier, stored, bytes.Equal); {
		time.Sleep(time.Second / 2)
		earlier = stored
		stored, storedErr = c.stored(ctx)
	}
	groups, groupsErr := c.groupVersions()
	entries, err := os.ReadDir(c.Dir)
	c.beginning = beginning{objects: stored, groups: groups, files: []string{"audit.log"}}
	for _, entry := range entries {
		c.beginning.files = append(c.beginning.files, entry.Name())
	}
	return errors.Join(storedErr, groupsErr, err)
}

// Reset puts the cluster back as it started. It rewrites etcd beneath the API server and the controllers, whose start
// would cost several seconds of processor time.
func (c *Cluster) Reset() error {
	ctx := context.Background()
	if differed, err := c.rewind(ctx); err != nil || len(differed) == 0 && c.controllers.alive() {
		return err
	}
	// The API server reloads admission policies once a second, and its own controllers may write meanwhile.
	const quiet = 1200 * time.Millisecond
	for began, changed := time.Now(), time.Now(); time.Since(changed) < quiet; time.Sleep(quiet / 4) {
		differed, err := c.rewind(ctx)
		if err != nil {
			return err
		}
		if groups, err := c.groupVersions(); len(differed) > 0 || err != nil ||
			!slices.Equal(groups, c.beginning.groups) {
			changed = time.Now()
		}
		if time.Since(began) > 10*time.Second {
			return fmt.Errorf("the cluster did not come to rest, and last changed %q", differed)
		}
	}
	entries, err := os.ReadDir(c.Dir)
	for _, entry := range entries {
		if !slices.Contains(c.beginning.files, entry.Name()) {
			err = errors.Join(err, os.RemoveAll(c.path(entry.Name())))
		}
	}
	if err != nil || c.controllers.alive() {
		return err
	}
	return c.startControllers(ctx)
}

// rewind returns the keys in which etcd differed from its beginning.
func (c *Cluster) rewind(ctx context.Context) (differed []string, err error) {
	stored, err := c.stored(ctx)
	if err != nil {
		return nil, err
	}
	// All goes in one transaction, so that no controller has time to make it again.
	change := &etcdserverpb.TxnRequest{}
	// Backwards, a Service goes before its address and most custom resources before their CRD.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(stored))) {
		if c.beginning.objects[key] == nil {
			differed = append(differed, key)
			change.Success = append(change.Success, &etcdserverpb.RequestOp{
				Request: &etcdserverpb.RequestOp_RequestDeleteRange{
					RequestDeleteRange: &etcdserverpb.DeleteRangeRequest{Key: []byte(key)},
				},
			})
		}
	}
	for key, value := range c.beginning.objects {
		if !bytes.Equal(stored[key], value) {
			differed = append(differed, key)
			change.Success = append(change.Success, &etcdserverpb.RequestOp{
				Request: &etcdserverpb.RequestOp_RequestPut{
					RequestPut: &etcdserverpb.PutRequest{Key: []byte(key), Value: value},
				},
			})
		}
	}
	_, err = c.etcd.Server.Txn(ctx, change)
	return differed, err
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
