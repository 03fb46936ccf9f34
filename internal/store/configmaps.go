package store

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/cluster"
)

// ConfigMaps keeps small documents that hold no secret in the cluster, where any machine finds them.
type ConfigMaps struct {
	Client    *cluster.Client
	Namespace string
}

// Read implements Store.
func (c ConfigMaps) Read(ctx context.Context, name string, limit int64) ([]byte, error) {
	stored, err := c.Client.Records(ctx, c.Namespace)
	record, exists := stored[name]
	switch {
	case err != nil:
		return nil, err
	case !exists:
		return nil, fmt.Errorf("ConfigMap %s/%s: %w", c.Namespace, name, fs.ErrNotExist)
	case int64(len(record.Content)) > limit:
		return nil, fmt.Errorf("ConfigMap %s/%s is larger than the limit", c.Namespace, name)
	}
	return record.Content, nil
}

// List implements Store.
func (c ConfigMaps) List(ctx context.Context, prefix string) (documents []Document, err error) {
	stored, err := c.Client.Records(ctx, c.Namespace)
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if strings.HasPrefix(name, prefix) {
			documents = append(documents, Document{Name: name, Created: stored[name].Created})
		}
	}
	return documents, err
}

// Write implements Store.
func (c ConfigMaps) Write(ctx context.Context, name string, data []byte) error {
	return c.Client.PutRecord(ctx, c.Namespace, name, data)
}

// Delete implements Store.
func (c ConfigMaps) Delete(ctx context.Context, name string) error {
	return c.Client.DeleteRecord(ctx, c.Namespace, name)
}
