package cluster

import (
	"context"
	"os"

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
