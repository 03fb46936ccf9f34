package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/meshctl/meshctl/model"
)

const historyKey = "runs.json"

func historyName(mesh string) string { return "meshctl-history-" + mesh }

// Runs returns a mesh's history.
func (c *Client) Runs(ctx context.Context, namespace, mesh string) (runs []model.Run, err error) {
	// A reader may have no right but to list.
	list, err := c.typed.CoreV1().ConfigMaps(namespace).
		List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + historyName(mesh), Limit: 1})
	if err != nil || len(list.Items) == 0 {
		return nil, err
	}
	if err := json.Unmarshal([]byte(list.Items[0].Data[historyKey]), &runs); err != nil {
		return nil, fmt.Errorf("ConfigMap %s/%s is damaged: %w", namespace, historyName(mesh), err)
	}
	return runs, nil
}

// PutRuns replaces a mesh's history. The lock makes this run its only writer.
func (c *Client) PutRuns(ctx context.Context, namespace, mesh string, runs []model.Run) error {
	text, err := json.Marshal(runs)
	if err != nil {
		return err
	}
	_, err = c.typed.CoreV1().ConfigMaps(namespace).Apply(ctx, applycorev1.ConfigMap(historyName(mesh), namespace).
		WithLabels(map[string]string{bookkeepingLabel: "history"}).
		WithData(map[string]string{historyKey: string(text)}),
		metav1.ApplyOptions{FieldManager: "meshctl", Force: true})
	return err
}

// DeleteRuns removes a mesh's history.
func (c *Client) DeleteRuns(ctx context.Context, namespace, mesh string) error {
	return c.DeleteRecord(ctx, namespace, historyName(mesh))
}

// User returns the caller's name, or "" if the API server does not say.
func (c *Client) User(ctx context.Context) string {
	review, err := c.typed.AuthenticationV1().SelfSubjectReviews().
		Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	return review.Status.UserInfo.Username
}

// Announce writes an Event about the lock.
func (c *Client) Announce(ctx context.Context, namespace, reason, message string, warning bool) error {
	now := metav1.NewTime(c.Now())
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "meshctl."},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: namespace, Name: lockName,
		},
		Type: corev1.EventTypeNormal, Reason: reason, Message: message,
		Source:         corev1.EventSource{Component: "meshctl"},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if warning {
		event.Type = corev1.EventTypeWarning
	}
	_, err := c.typed.CoreV1().Events(namespace).Create(ctx, event, metav1.CreateOptions{})
	return err
}
