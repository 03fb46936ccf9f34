package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// undo measures how a purge and its restore grow with the number of custom resources.
func (b *bench) undo() {
	const few, many = 2_000, 20_000
	b.installLinkerd()
	b.addServiceProfiles(0, few)
	fewPurged, fewRestored := b.purgeAndRestore(few)
	b.addServiceProfiles(few, many)
	purged, restored := b.purgeAndRestore(many)
	report("`uninstall --purge` of 20,000 custom resources, against 2,000", purged, fewPurged)
	report("`restore` of the same", restored, fewRestored)
}

func (b *bench) addServiceProfiles(from, to int) {
	var group errgroup.Group
	group.SetLimit(8)
	for i := from; i < to; i++ {
		group.Go(func() error {
			return b.Client.Discovery().RESTClient().Post().
				AbsPath("/apis/linkerd.io/v1alpha2/namespaces/default/serviceprofiles").
				SetHeader("Content-Type", "application/json").
				Body(fmt.Appendf(nil, `{"apiVersion":"linkerd.io/v1alpha2","kind":"ServiceProfile",
"metadata":{"name":"app-%d.default.svc.cluster.local"},
"spec":{"routes":[{"name":"read","condition":{"method":"GET","pathRegex":"/items/.*"}}]}}`, i)).
				Do(context.Background()).Error()
		})
	}
	b.Must(group.Wait())
}

func (b *bench) purgeAndRestore(count int) (purged, restored samples) {
	for range b.runs {
		folder, err := os.MkdirTemp("", "bench")
		b.Must(err)
		purged = append(purged, b.measure("meshctl uninstall linkerd --purge --yes --backup-dir "+folder))
		backups, err := filepath.Glob(filepath.Join(folder, "uninstall-*.json"))
		b.Must(err)
		restored = append(restored, b.measure("meshctl restore --yes --backup-dir "+folder+" "+backups[0]))
		if back := len(strings.Fields(b.Kubectl("get serviceprofiles -o name"))); back != count {
			b.Fail("%d of %d came back", back, count)
		}
		b.Must(os.RemoveAll(folder))
	}
	return purged, restored
}
