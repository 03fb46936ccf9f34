package store

import (
	"context"
	"path/filepath"
	"regexp"
	"strings"
)

const bucketScheme = "s3://"

// urlStart has two letters or more, so that a Windows drive is a path.
var urlStart = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+:/`)

// IsURL reports whether a name is meant as a URL, and not as a path on this machine.
func IsURL(name string) bool { return urlStart.MatchString(name) }

// CheckPlace accepts a path, or the URL of a place in a bucket.
func CheckPlace(name string) error {
	if !IsURL(name) {
		return nil
	}
	_, _, err := splitURL(name)
	return err
}

// Anywhere keeps each document where its name says: in a bucket, or on this machine.
type Anywhere struct {
	Files   Files
	Buckets *Buckets
}

func (a Anywhere) of(name string) Store {
	if IsURL(name) {
		return a.Buckets
	}
	return a.Files
}

// Read implements Store.
func (a Anywhere) Read(ctx context.Context, name string, limit int64) ([]byte, error) {
	return a.of(name).Read(ctx, name, limit)
}

// List implements Store.
func (a Anywhere) List(ctx context.Context, prefix string) ([]Document, error) {
	return a.of(prefix).List(ctx, prefix)
}

// Write implements Store.
func (a Anywhere) Write(ctx context.Context, name string, data []byte) error {
	return a.of(name).Write(ctx, name, data)
}

// Delete implements Store.
func (a Anywhere) Delete(ctx context.Context, name string) error { return a.of(name).Delete(ctx, name) }

// within names a document in a folder of either kind.
func within(folder, name string) string {
	if IsURL(folder) {
		return strings.TrimRight(folder, "/") + "/" + name
	}
	return filepath.Join(folder, name)
}
