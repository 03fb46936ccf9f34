// Package memo remembers what functions of a text have returned. A plan reads the same manifests several times, and a
// fleet reads them once more for each cluster.
package memo

import (
	"crypto/sha256"
	"sync"

	"k8s.io/utils/lru"
)

// Cache holds the latest results, by the digests of their texts. Callers must not change a result.
type Cache[V any] struct {
	mu      sync.Mutex
	results *lru.Cache
}

// New returns a cache for some number of results.
func New[V any](size int) *Cache[V] { return &Cache[V]{results: lru.New(size)} }

// Get returns the result for a text. Of those who ask at once, one computes it and the others wait.
func (c *Cache[V]) Get(text string, compute func() (V, error)) (V, error) {
	key := sha256.Sum256([]byte(text))
	c.mu.Lock()
	found, _ := c.results.Get(key)
	result, known := found.(func() (V, error))
	if !known {
		result = sync.OnceValues(compute)
		c.results.Add(key, result)
	}
	c.mu.Unlock()
	return result()
}
