package e2e

import (
	"testing"
	"time"
)

func TestMarkWaitsForLaggingControllers(t *testing.T) {
	s := sampleScene(t)
	s.StallControllers(3 * time.Second)
	s.Apply(namespace("team", ""))
	s.mark()
	s.Eventually("the namespace has its CA bundle", func() bool {
		return s.exists("configmap -n team kube-root-ca.crt")
	})
	s.expectLeft()

	s.Apply(deployment("team/web", ""))
	s.Settle()
	old := s.pods("team", "web")[0].Name
	s.Kubectl("rollout restart -n team deployment/web")
	s.mark()
	s.Eventually("the old pod has ended", func() bool { return !s.exists("pod -n team " + old) })
	s.expectLeft()
}
