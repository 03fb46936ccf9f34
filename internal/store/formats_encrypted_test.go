package store

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
)

// The first run was killed, so its journal lies in pieces. The rerun found a new ConfigMap, and wrote a second part.
func TestStoredEncryptedBackupOpensWithAllItsParts(t *testing.T) {
	var folder map[string][]byte
	if err := json.Unmarshal(sample(t, "backup-v1-encrypted.json"), &folder); err != nil {
		t.Fatal(err)
	}
	keys, err := ReadKeys(nil, formats+"backup-v1-encrypted.key")
	if err != nil {
		t.Fatal(err)
	}
	const stem = "uninstall-20261229-234131-hq2f"
	for lost, want := range map[string]string{
		"nothing": "uninstall, whole true & holds Secret istio-system/sh.helm.release.v1.istiod.v1 & " +
			"holds ConfigMap istio-system/late & deleted Deployment istio-system/istiod & deleted Namespace istio-system",
		".part-2.json.age":                "deleted Deployment istio-system/istiod & no /late & no deleted Namespace",
		".json.age.journal":               "whole false & holds ConfigMap istio-system/late & no deleted Deployment",
		".json.age.journal.tkg2jz-000002": "lacks its piece",
	} {
		t.Run("without "+lost, func(t *testing.T) {
			dir := t.TempDir()
			for name, data := range folder {
				if name == stem+lost {
					continue
				} else if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			b, err := ReadBackup(t.Context(), Encrypted{Files{}, keys}, filepath.Join(dir, stem+".json.age"))
			if err != nil {
				sketch.Expect(t, err.Error(), want)
				return
			}
			text := fmt.Sprintf("%s, whole %t\n", b.Command, !b.LacksJournal)
			for _, o := range b.Objects {
				if text += fmt.Sprintln("holds", o.Ref); b.Deleted[o.UID] {
					text += fmt.Sprintln("deleted", o.Ref)
				}
			}
			sketch.Expect(t, text, want)
		})
	}
}
