package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// releases measures the reading of many large Helm records.
func (b *bench) releases() {
	const count = 3000
	b.installLinkerd()
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error {
			_, err := b.Client.CoreV1().Secrets("default").
				Create(context.Background(), releaseRecord(fmt.Sprint("app-", i)), metav1.CreateOptions{})
			return err
		})
	}
	b.Must(group.Wait())
	helm := b.repeat("helm list --all-namespaces --max 0")
	report("`status` among 3,000 releases with 200 KB records", b.repeat("meshctl status"), helm)
	report("`uninstall --plan` among the same",
		b.repeat("meshctl uninstall linkerd --plan"), helm)
}

// releaseRecord is a release of ten ConfigMaps, which is 200 KB before it is compressed.
func releaseRecord(name string) *corev1.Secret {
	var manifest strings.Builder
	for i := range 10 {
		fmt.Fprintf(&manifest, "---\n# Source: app/templates/%d.yaml\napiVersion: v1\nkind: "+
			"ConfigMap\nmetadata:\n  name: %s-%[1]d\ndata:\n", i, name)
		for line := range 500 {
			fmt.Fprintf(&manifest, "  setting-%03d: a value of ordinary size\n", line)
		}
	}
	quoted, _ := json.Marshal(manifest.String())
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	// Writing to memory cannot fail.
	_, _ = fmt.Fprintf(zip,
		`{"name":%q,"namespace":"default","version":1,"info":{"status":"deployed"},`+
			`"chart":{"metadata":{"name":"app","version":"1.0.0"}},"manifest":%s}`, name, quoted)
	_ = zip.Close()
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:   "sh.helm.release.v1." + name + ".v1",
			Labels: map[string]string{"owner": "helm", "name": name, "status": "deployed", "version": "1"},
		},
		Type: "helm.sh/release.v1", Data: map[string][]byte{
			"release": base64.StdEncoding.AppendEncode(nil, zipped.Bytes()),
		},
	}
}
