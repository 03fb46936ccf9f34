package cluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshctl/meshctl/model"
)

// Warnings returns the cluster's warning events, oldest first.
func (c *Client) Warnings(ctx context.Context) ([]model.Event, error) {
	var events []model.Event
	options := metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning, Limit: 1000}
	for {
		page, err := c.typed.CoreV1().Events("").List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			events = append(events, describeEvent(&page.Items[i]))
		}
		options.Continue = page.Continue
		if options.Continue == "" {
			break
		}
	}
	slices.SortStableFunc(events, func(a, b model.Event) int { return a.Last.Compare(b.Last) })
	return events, nil
}

func describeEvent(e *corev1.Event) model.Event {
	about := e.InvolvedObject
	event := model.Event{
		Object: model.Ref{
			APIVersion: about.APIVersion, Kind: about.Kind, Namespace: about.Namespace, Name: about.Name,
		}.Key(), UID: string(about.UID),
		Reason: e.Reason, Message: e.Message, Node: e.Source.Host, Count: max(e.Count, 1),
		Last: e.CreationTimestamp.Time,
	}
	if !e.LastTimestamp.IsZero() {
		event.Last = e.LastTimestamp.Time
	}
	if e.Series != nil {
		event.Count, event.Last = e.Series.Count, e.Series.LastObservedTime.Time
	}
	return event
}
