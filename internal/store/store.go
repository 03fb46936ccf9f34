// Package store holds the formats of plans, backups and run records, and the places where they are kept.
package store

import (
	"context"
	"time"

	"github.com/meshctl/meshctl/model"
)

// Store is a place that keeps documents by name.
type Store interface {
	// Read returns a document of at most limit bytes. The error for a missing one is fs.ErrNotExist.
	Read(ctx context.Context, name string, limit int64) ([]byte, error)
	// List returns the documents whose names start with prefix, in order of name.
	List(ctx context.Context, prefix string) ([]Document, error)
	// Write replaces a document, wholly or not at all. Once it returns, the document outlasts this machine's power.
	Write(ctx context.Context, name string, data []byte) error
	// Delete removes a document, which need not exist.
	Delete(ctx context.Context, name string) error
}

// Document is one thing that a store keeps.
type Document struct {
	Name string
	// Created is by the store's own clock. It is zero if the store does not know.
	Created time.Time
}

// Origin says which cluster a document is about.
type Origin struct {
	ClusterID   string    `json:"clusterID"`
	ClusterName string    `json:"clusterName"`
	Created     time.Time `json:"created"`
}

// OriginOf describes the cluster that a snapshot shows.
func OriginOf(s *model.Snapshot, clusterName string) Origin {
	return Origin{ClusterID: s.ClusterID(), ClusterName: clusterName, Created: s.Time.UTC().Truncate(time.Second)}
}
