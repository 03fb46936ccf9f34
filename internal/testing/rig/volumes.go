//go:build linux

package rig

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// volumeFiles is the content of a volume, by the files' names.
type volumeFiles map[string]string

// syncVolumes brings each mounted volume up to date. It fails while a source that the pod needs is missing.
func (c *container) syncVolumes(ctx context.Context) error {
	if c.volumes == nil {
		c.volumes, c.tokens = map[string]volumeFiles{}, map[string]string{}
	}
	for _, mount := range c.spec.VolumeMounts {
		at := slices.IndexFunc(c.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		files := volumeFiles{}
		for _, source := range sourcesOf(c.pod.Spec.Volumes[at]) {
			if err := c.project(ctx, source, files); err != nil {
				return err
			}
		}
		folder, earlier := filepath.Join(c.root, mount.MountPath), c.volumes[mount.MountPath]
		err := os.MkdirAll(folder, 0o700)
		if err == nil && !maps.Equal(files, earlier) {
			err = swap(folder, earlier, files)
		}
		if err != nil {
			return err
		}
		c.volumes[mount.MountPath] = files
	}
	return nil
}

// sourcesOf puts every kind of volume in the form of a projected one.
func sourcesOf(v corev1.Volume) []corev1.VolumeProjection {
	switch {
	case v.Projected != nil:
		return v.Projected.Sources
	case v.Secret != nil:
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: v.Secret.SecretName}, Optional: v.Secret.Optional,
		}}}
	case v.ConfigMap != nil:
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: v.ConfigMap.LocalObjectReference, Optional: v.ConfigMap.Optional,
		}}}
	case v.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}}}
	}
	return nil
}

func (c *container) project(ctx context.Context, source corev1.VolumeProjection, files volumeFiles) error {
	core := c.rig.Client.CoreV1()
	unlessOptional := func(err error, optional *bool) error {
		if apierrors.IsNotFound(err) && ptr.Deref(optional, false) {
			return nil
		}
		return err
	}
	switch {
	case source.Secret != nil:
		secret, err := core.Secrets(c.pod.Namespace).Get(ctx, source.Secret.Name, metav1.GetOptions{})
		if err != nil {
			return unlessOptional(err, source.Secret.Optional)
		}
		for _, item := range source.Secret.Items {
			files[item.Path] = string(secret.Data[item.Key])
		}
		for name, content := range secret.Data {
			if len(source.Secret.Items) == 0 {
				files[name] = string(content)
			}
		}
	case source.ConfigMap != nil:
		configMap, err := core.ConfigMaps(c.pod.Namespace).Get(ctx, source.ConfigMap.Name, metav1.GetOptions{})
		if err != nil {
			return unlessOptional(err, source.ConfigMap.Optional)
		}
		maps.Copy(files, configMap.Data)
	case source.DownwardAPI != nil:
		for _, item := range source.DownwardAPI.Items {
			if item.FieldRef != nil {
				files[item.Path] = c.field(item.FieldRef.FieldPath)
			}
		}
	case source.ServiceAccountToken != nil:
		token, err := c.token(ctx, source.ServiceAccountToken.Audience)
		files[source.ServiceAccountToken.Path] = token
		return err
	}
	return nil
}

func (c *container) token(ctx context.Context, audience string) (string, error) {
	if c.tokens[audience] != "" {
		return c.tokens[audience], nil
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{Kind: "Pod", Name: c.pod.Name, UID: c.pod.UID},
	}}
	if audience != "" {
		request.Spec.Audiences = []string{audience}
	}
	issued, err := c.rig.Client.CoreV1().ServiceAccounts(c.pod.Namespace).
		CreateToken(ctx, c.pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err == nil {
		c.tokens[audience] = issued.Status.Token
	}
	return c.tokens[audience], err
}

// swap replaces all of a volume's files at once, as a kubelet does: each is a link through ..data, which is renamed.
func swap(folder string, earlier, files volumeFiles) error {
	const data = "..data"
	in := func(names ...string) string { return filepath.Join(append([]string{folder}, names...)...) }
	fresh, err := os.MkdirTemp(folder, "..")
	if err != nil {
		return err
	}
	var errs []error
	for name, content := range files {
		errs = append(errs, writeFile(filepath.Join(fresh, name), []byte(content)))
	}
	old, _ := os.Readlink(in(data))
	errs = append(errs, os.Symlink(filepath.Base(fresh), in(data+"_tmp")), os.Rename(in(data+"_tmp"), in(data)))
	for name := range files {
		if _, linked := earlier[name]; !linked {
			errs = append(errs, os.Symlink(filepath.Join(data, name), in(name)))
		}
	}
	for name := range earlier {
		if _, stays := files[name]; !stays {
			errs = append(errs, os.Remove(in(name)))
		}
	}
	if old != "" {
		errs = append(errs, os.RemoveAll(in(old)))
	}
	return errors.Join(errs...)
}
