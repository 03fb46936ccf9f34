package store

import (
	"context"
	"errors"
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
	documents, err := c.List(ctx, name, limit)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 || documents[0].Name != name {
		return nil, fmt.Errorf("ConfigMap %s/%s: %w", c.Namespace, name, fs.ErrNotExist)
	}
	return documents[0].Data, nil
}

// List implements Store.
func (c ConfigMaps) List(ctx context.Context, prefix string, limit int64) ([]Document, error) {
	stored, err := c.Client.Records(ctx, c.Namespace)
	var documents []Document
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		record := stored[name]
		switch {
		case !strings.HasPrefix(name, prefix):
		case int64(len(record.Content)) > limit:
			return nil, fmt.Errorf("ConfigMap %s/%s is larger than the limit", c.Namespace, name)
		default:
			documents = append(documents, Document{Name: name, Data: record.Content, Created: record.Created})
		}
	}
	return documents, err
}

// Write implements Store.
func (c ConfigMaps) Write(ctx context.Context, name string, data []byte) error {
	return c.Client.PutRecord(ctx, c.Namespace, name, data)
}

// Append implements Store. The lock makes the caller the only writer.
func (c ConfigMaps) Append(ctx context.Context, name string, data []byte, _ bool) error {
	earlier, err := c.Read(ctx, name, maxRecord)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return c.Write(ctx, name, append(earlier, data...))
}

// Delete implements Store.
func (c ConfigMaps) Delete(ctx context.Context, name string) error {
	return c.Client.DeleteRecord(ctx, c.Namespace, name)
}
