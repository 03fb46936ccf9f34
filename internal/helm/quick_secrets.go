package helm

import (
	"compress/gzip"
	"context"
	"encoding/json"

	anyrelease "helm.sh/helm/v4/pkg/release"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// quickSecrets writes Helm's records with less compression. An upgrade writes three, and at Helm's level that is half
// the time that a chart of CRDs takes.
type quickSecrets struct {
	driver.Driver
	client corev1client.SecretInterface
}

func (q quickSecrets) Create(key string, r anyrelease.Releaser) error {
	writer, r := q.prepare(r)
	return writer.Create(key, r)
}

func (q quickSecrets) Update(key string, r anyrelease.Releaser) error {
	writer, r := q.prepare(r)
	return writer.Update(key, r)
}

// prepare leaves the Secret's labels to Helm's driver, which gets only what they are made of. A large record stays
// Helm's work, since it may need all the compression there is.
func (q quickSecrets) prepare(given anyrelease.Releaser) (driver.Driver, anyrelease.Releaser) {
	const level = gzip.BestSpeed + 2
	r, known := given.(*release.Release)
	text, err := json.Marshal(r)
	packed := packAt(level, text)
	if !known || err != nil || len(packed) > corev1.MaxSecretSize/2 {
		return q.Driver, given
	}
	return driver.NewSecrets(withRecord{q.client, packed}),
		&release.Release{Name: r.Name, Version: r.Version, Info: r.Info, Labels: r.Labels}
}

// withRecord puts its own record into each Secret that it writes.
type withRecord struct {
	corev1client.SecretInterface
	packed []byte
}

func (w withRecord) Create(ctx context.Context, s *corev1.Secret, o metav1.CreateOptions) (*corev1.Secret, error) {
	s.Data[recordKey] = w.packed
	return w.SecretInterface.Create(ctx, s, o)
}

func (w withRecord) Update(ctx context.Context, s *corev1.Secret, o metav1.UpdateOptions) (*corev1.Secret, error) {
	s.Data[recordKey] = w.packed
	return w.SecretInterface.Update(ctx, s, o)
}
