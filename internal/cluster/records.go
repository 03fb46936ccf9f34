package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshctl/meshctl/model"
)

const (
	// bookkeepingLabel marks the lock, the run records and the histories, which no snapshot includes.
	bookkeepingLabel = "meshctl.io/bookkeeping"
	recordKey        = "record.json"
)

func isBookkeeping(o *model.Object) bool {
	return o.Labels[bookkeepingLabel] != "" && (o.Kind == "Lease" || o.Kind == "ConfigMap")
}

// Record is a run record as stored. Created is by the clock that stamps every other object.
type Record struct {
	Content []byte
	Created time.Time
}

// Records returns the run records in a namespace, by the name of their ConfigMap.
func (c *Client) Records(ctx context.Context, namespace string) (map[string]Record, error) {
	list, err := c.typed.CoreV1().ConfigMaps(namespace).
		List(ctx, metav1.ListOptions{LabelSelector: bookkeepingLabel + "=run", Limit: 500})
	if apierrors.IsForbidden(err) {
		// A run that needs a record is refused for lack of this same right.
		return nil, nil
	} else if err != nil {
		return nil, c.explain(err)
	}
	records := map[string]Record{}
	for _, item := range list.Items {
		records[item.Name] = Record{Content: []byte(item.Data[recordKey]), Created: item.CreationTimestamp.Time}
	}
	return records, nil
}

// PutRecord writes a run record. The lock makes this run its only writer.
func (c *Client) PutRecord(ctx context.Context, namespace, name string, content []byte) error {
	configMaps := c.typed.CoreV1().ConfigMaps(namespace)
	record := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{bookkeepingLabel: "run"}},
		Data:       map[string]string{recordKey: string(content)},
	}
	err := retryConflicts(ctx, func() error {
		_, err := configMaps.Update(ctx, record, metav1.UpdateOptions{})
		if apierrors.IsNotFound(err) {
			_, err = configMaps.Create(ctx, record, metav1.CreateOptions{})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("write the run record: %w", err)
	}
	return nil
}

// DeleteRecord removes a run record.
func (c *Client) DeleteRecord(ctx context.Context, namespace, name string) error {
	return IgnoreGone(retryConflicts(ctx, func() error {
		return c.typed.CoreV1().ConfigMaps(namespace).Delete(ctx, name, metav1.DeleteOptions{})
	}))
}
