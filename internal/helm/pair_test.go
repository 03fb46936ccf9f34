package helm

import (
	"testing"

	"github.com/meshctl/meshctl/internal/rules/secrecy"
)

func TestItemsOfOneNameArePairedInTheirOrder(t *testing.T) {
	mounts := []any{Values{"name": "tls", "subPath": "tls.crt"}, Values{"name": "tls", "subPath": "ca.crt"}}
	pairScalars(mounts, mounts, secrecy.Place{}, func(at secrecy.Place, value, counterpart any) any {
		if value != counterpart {
			t.Errorf("%s is %v, and was paired with %v", at.Path, value, counterpart)
		}
		return value
	})
}
