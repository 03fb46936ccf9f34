package main

import (
	"archive/tar"
	"crypto/x509"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestArchiveHoldsAnImageForEachArchitecture(t *testing.T) {
	folder := t.TempDir()
	archive := filepath.Join(folder, "image.tar")
	if err := pack(archive, []string{"amd64=main.go", "arm64=main_test.go"}); err != nil {
		t.Fatal(err)
	}
	must(exec.Command("tar", "xf", archive, "-C", folder).Output())
	index := must(layout.ImageIndexFromPath(folder))
	if err := validate.Index(index); err != nil {
		t.Fatal(err)
	}
	index = must(index.ImageIndex(must(index.IndexManifest()).Manifests[0].Digest))
	programs := map[string]string{}
	for _, image := range must(partial.FindImages(index, func(v1.Descriptor) bool { return true })) {
		config, files := must(image.ConfigFile()), map[string][]byte{}
		for r := tar.NewReader(mutate.Extract(image)); ; {
			header, err := r.Next()
			if err != nil {
				break
			}
			files["/"+header.Name] = must(io.ReadAll(r))
		}
		programs[config.Architecture] = string(files[config.Config.Entrypoint[0]])
		if config.Config.User != "65532:65532" || !x509.NewCertPool().AppendCertsFromPEM(files["/etc/ssl/certs/ca-certificates.crt"]) {
			t.Errorf("%s runs as %q, or lacks CA roots", config.Architecture, config.Config.User)
		}
	}
	if programs["amd64"] != string(must(os.ReadFile("main.go"))) || programs["arm64"] != string(must(os.ReadFile("main_test.go"))) {
		t.Error("an architecture lacks its program")
	}
}
