package cluster

import (
	"context"
	"fmt"
	"os"
	"strings"

	"k8s.io/utils/ptr"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// mountedToken is where the kubelet puts the token of a pod's ServiceAccount.
const mountedToken = "/var/run/secrets/kubernetes.io/serviceaccount/token"

// Tokens returns the token of the pod that this process runs in, and the one that the client was given.
func (c *Client) Tokens() (mounted, given string) {
	text, _ := os.ReadFile(mountedToken)
	return string(text), c.config.BearerToken
}

// InCluster reports whether the client has the credentials of the pod that it runs in.
func (c *Client) InCluster() bool { return c.config.BearerTokenFile == mountedToken }

// ID returns what Snapshot.ClusterID would, in one request. If the credentials may not read that, it is the
// server's address.
func (c *Client) ID(ctx context.Context) (string, error) {
	options := metav1.ListOptions{FieldSelector: "metadata.name=kube-system"}
	list, err := c.typed.CoreV1().Namespaces().List(withPatience(ctx, webhookPatience), options)
	if apierrors.IsForbidden(err) || err == nil && len(list.Items) == 0 {
		return c.config.Host, nil
	} else if err != nil {
		return "", c.explain(err)
	}
	return string(list.Items[0].UID), nil
}

// SameAs reports whether two clients are proved to reach one cluster, and not clones of it, which share every UID.
// The proof is the Leases that API servers renew every few seconds: no two clusters have those alike.
func (c *Client) SameAs(ctx context.Context, other *Client) bool {
	const tries = 3
	for range tries {
		before, theirs := c.heartbeats(ctx), other.heartbeats(ctx)
		if before == "" || theirs == "" || before == theirs {
			return before != "" && before == theirs
		}
		// Unless one was renewed between the two reads, they are different clusters.
		if after := c.heartbeats(ctx); after == before || after == theirs {
			return after == theirs
		}
	}
	return false
}

// heartbeats is "" if they cannot be read.
func (c *Client) heartbeats(ctx context.Context) string {
	options := metav1.ListOptions{LabelSelector: "apiserver.kubernetes.io/identity=kube-apiserver"}
	leases, err := c.typed.CoordinationV1().Leases(metav1.NamespaceSystem).
		List(withPatience(ctx, webhookPatience), options)
	if err != nil {
		return ""
	}
	var text strings.Builder
	for _, lease := range leases.Items {
		fmt.Fprintln(&text, lease.UID, lease.ResourceVersion, ptr.Deref(lease.Spec.HolderIdentity, ""),
			ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).UnixMicro())
	}
	return text.String()
}
