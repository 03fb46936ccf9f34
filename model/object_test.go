package model

import (
	"testing"
	"time"
)

func TestALingeringObjectIsNamedWithItsFinalizers(t *testing.T) {
	for want, finalizers := range map[string][]string{"Namespace a": nil, "Namespace a (held by x, y)": {"x", "y"}} {
		o := &Object{Ref: NamespaceRef("a"), UID: "1", Finalizers: finalizers}
		if got := o.Lingering(); got != want || Targets([]*Object{o})[0] != (Target{Ref: o.Ref, UID: "1"}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAPodCrashesOnlyIfItsRunsAreBrief(t *testing.T) {
	began := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		pod      Pod
		crashing bool
	}{
		"backing off":      {Pod{Containers: []Container{{Waiting: "CrashLoopBackOff"}}}, true},
		"a brief run":      {Pod{Containers: []Container{{Restarts: 1, LastStart: began, LastExit: began.Add(time.Second)}}}, true},
		"a long run":       {Pod{Containers: []Container{{Restarts: 1, LastStart: began, LastExit: began.Add(time.Hour)}}}, false},
		"ready once again": {Pod{Ready: true, Containers: []Container{{Restarts: 1}}}, false},
	} {
		if _, crashing := c.pod.Crashing(); crashing != c.crashing {
			t.Error(name)
		}
	}
}
