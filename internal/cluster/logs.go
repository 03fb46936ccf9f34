package cluster

import (
	"context"
	"errors"
	"io"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshctl/meshctl/model"
)

// CrashLog returns the end of what a container wrote before it last ended.
func (c *Client) CrashLog(ctx context.Context, pod model.Key, container string) (string, error) {
	// The lines are enough to hold the start of a private key or of a stack trace that ends the log.
	const lines, size = 400, 4 << 20
	options := &corev1.PodLogOptions{Container: container, Previous: true, TailLines: new(int64(lines))}
	stream, err := c.typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).Stream(withPatience(ctx, 0))
	if err != nil {
		return "", err
	}
	defer stream.Close() //nolint:errcheck // It is only read.
	log, err := io.ReadAll(io.LimitReader(stream, size))
	if len(log) == size {
		// Its end is missing, and the cut may run through a secret.
		return "", errors.New("its last lines are too long")
	}
	return string(log), err
}
