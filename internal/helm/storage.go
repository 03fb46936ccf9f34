package helm

import (
	"context"
	"encoding/json"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

// quickRecords is Helm's Secret driver with gzip's default level. Helm's own, the highest, takes three times as long
// to save one part in a hundred, and an action writes its record three times or more.
type quickRecords struct {
	driver.Driver
	secrets coreclient.SecretInterface
}

func (q quickRecords) Create(key string, r *release.Release) error {
	writer, written := q.prepare(r)
	return writer.Create(key, written)
}

func (q quickRecords) Update(key string, r *release.Release) error {
	writer, written := q.prepare(r)
	return writer.Update(key, written)
}

// prepare has Helm make the Secret, labels and all, for an outline of the release, and puts the whole one in on the way.
func (q quickRecords) prepare(r *release.Release) (driver.Driver, *release.Release) {
	text, err := json.Marshal(r)
	packed := pack(text)
	if err != nil || len(packed) > corev1.MaxSecretSize {
		return q.Driver, r
	}
	outline := &release.Release{Name: r.Name, Namespace: r.Namespace, Version: r.Version, Info: r.Info, Labels: r.Labels}
	return driver.NewSecrets(filling{SecretInterface: q.secrets, record: packed}), outline
}

// filling replaces the record in each Secret that it writes.
type filling struct {
	coreclient.SecretInterface
	record []byte
}

func (f filling) Create(ctx context.Context, secret *corev1.Secret, options metav1.CreateOptions) (*corev1.Secret, error) {
	secret.Data[recordKey] = f.record
	return f.SecretInterface.Create(ctx, secret, options)
}

func (f filling) Update(ctx context.Context, secret *corev1.Secret, options metav1.UpdateOptions) (*corev1.Secret, error) {
	secret.Data[recordKey] = f.record
	return f.SecretInterface.Update(ctx, secret, options)
}
