package checks

import (
	"fmt"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Addresses names the load balancers' addresses that some Services would give up. fate says what happens to them.
func Addresses(fate string, severity model.Severity, objects ...*model.Object) (findings model.Findings) {
	for _, o := range objects {
		if o.Service == nil || !o.Service.LoadBalancer || len(o.Service.Addresses) == 0 {
			continue
		}
		findings = append(findings, offer(model.Finding{
			Code: model.BreakingChange, Severity: severity, Object: o.Ref,
			Message: fmt.Sprintf("%s %s, and give up the address %s. A new load balancer may not get it back.",
				o.Ref, fate, prose.Some(o.Service.Addresses, examples)),
		}.Advised("Reserve the address, or move its DNS records, first."),
			model.Allow(model.BreakingChange, "give it up")))
	}
	return findings
}
