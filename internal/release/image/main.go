// Command image packs release builds into a container image for several architectures, with no daemon and no base.
// Its arguments are the OCI archive to write, and then each program as ARCHITECTURE=PATH.
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: image ARCHIVE ARCHITECTURE=PATH...")
	} else if err := pack(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func pack(archive string, programs []string) error {
	var index v1.ImageIndex = empty.Index
	for _, program := range programs {
		architecture, path, _ := strings.Cut(program, "=")
		image, err := imageOf(architecture, path)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}},
		})
	}
	folder, err := os.MkdirTemp("", "image")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder) //nolint:errcheck // It is temporary.
	// Tools expect one entry at the top, with the architectures below it.
	if _, err := layout.Write(folder, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{
		Add:        index,
		Descriptor: v1.Descriptor{Annotations: map[string]string{"org.opencontainers.image.ref.name": "latest"}},
	})); err != nil {
		return err
	}
	file, err := os.Create(archive)
	if err != nil {
		return err
	}
	w := tar.NewWriter(file)
	return errors.Join(w.AddFS(os.DirFS(folder)), w.Close(), file.Close())
}

func imageOf(architecture, program string) (v1.Image, error) {
	files, err := rootFiles(program)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files)), nil
	}, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: "65532:65532", Entrypoint: []string{"/usr/bin/meshctl"}, WorkingDir: "/tmp",
			Env: []string{"PATH=/usr/bin", "HOME=/tmp"},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// rootFiles returns the image's one layer.
func rootFiles(program string) ([]byte, error) {
	content, err := os.ReadFile(program)
	var roots []byte
	for root := range bundle.Roots() {
		// A file of roots cannot say that one is trusted only up to a date.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, entry := range []struct {
		name    string
		mode    int64
		content []byte
	}{
		{"etc/", 0o755, nil}, {"etc/ssl/", 0o755, nil}, {"etc/ssl/certs/", 0o755, nil},
		{"tmp/", 0o1777, nil}, {"usr/", 0o755, nil}, {"usr/bin/", 0o755, nil},
		{"etc/passwd", 0o644, []byte("meshctl:x:65532:65532::/tmp:/sbin/nologin\n")},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, roots},
		{"usr/bin/meshctl", 0o755, content},
	} {
		headerErr := w.WriteHeader(&tar.Header{Name: entry.name, Mode: entry.mode, Size: int64(len(entry.content))})
		_, writeErr := w.Write(entry.content)
		err = errors.Join(err, headerErr, writeErr)
	}
	err = errors.Join(err, w.Close())
	return layer.Bytes(), err
}
