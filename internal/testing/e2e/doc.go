// Package e2e tests the meshctl program against a real control plane. It holds nothing but tests.
package e2e
