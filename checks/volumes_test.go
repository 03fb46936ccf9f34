package checks

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

func TestVolumeData(t *testing.T) {
	for name, c := range map[string]struct {
		bound  string
		owners []model.Owner
		want   string
	}{
		"unbound":   {},
		"erased":    {bound: "erased", want: "blocker volume-data"},
		"retained":  {bound: "retained", want: "info volume-data"},
		"unread":    {bound: "unread", want: "blocker volume-data"},
		"ephemeral": {bound: "erased", owners: []model.Owner{{Type: model.TypePod, Controller: true}}},
	} {
		s := &model.Snapshot{}
		for _, volume := range []string{"erased", "retained"} {
			ref := model.Ref{APIVersion: "v1", Kind: "PersistentVolume", Name: volume}
			s.Index([]*model.Object{{Ref: ref, UID: volume, Volume: &model.Volume{Retained: volume == "retained"}}})
		}
		claim := &model.Object{Owners: c.owners, Claim: &model.Claim{Volume: c.bound}}
		if got := verdicts(VolumeData(cleanup.NewInventory(s), []*model.Object{claim})); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestDriverBelongsToTheReleaseThatNamesItOrOwnsItsDomain(t *testing.T) {
	crd := model.Ref{
		APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: "volumes.store.example",
	}
	release := &model.Release{Mentions: []string{"disk.other.example"}, Objects: []model.Declared{{Ref: crd}}}
	for driver, want := range map[string]bool{
		"disk.other.example": true, "driver.store.example": true, "store.example/local": true,
		"file.other.example": false, "driver.restore.example": false, "example": false,
	} {
		if got := registers(release, driver); got != want {
			t.Errorf("%s: got %t", driver, got)
		}
	}
}
