// Package sds is how the stand-in for Envoy shows the rig what its agent has given it.
package sds

// Path is the file, within a pod's root, that holds Secrets as JSON.
const Path = "/tmp/secrets.json"

// Secrets are in PEM.
type Secrets struct{ Chain, Key, Roots []byte }
