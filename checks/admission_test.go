package checks

import (
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestOnlyAdmissionsOwnAnswerIsARefusal(t *testing.T) {
	for answer, want := range map[string]string{
		`configmaps "a" is forbidden: ValidatingAdmissionPolicy 'keep' with binding 'b' denied request: no`: "keep",
		`admission webhook "validate.kyverno.svc" denied the request: no`:                                   "validate.kyverno.svc",
		`pods "a" is forbidden: violates PodSecurity "restricted:latest": privileged`:                       "restricted:latest",
		`pods "a" is forbidden: failed quota: tight: must specify limits.cpu`:                               "tight",
		`pods is forbidden: User "a" cannot create resource "pods" in API group ""`:                         "",
		`pods "a" is forbidden: no PriorityClass with name high was found`:                                  "",
		`Internal error occurred: failed calling webhook "a": EOF`:                                          "",
	} {
		if _, got := refuser(answer); got != want {
			t.Errorf("%s: blames %q, want %q", answer, got, want)
		}
	}
}

func TestDryRunsThatFailed(t *testing.T) {
	run := model.DryRun{Operation: "CREATE", OfPod: true}
	for answer, want := range map[string]string{
		`admission webhook "guard" denied the request`:    "blocker admission-refused & create the pods of",
		`admission webhook "replaced" denied the request`: "",
		"these credentials may not":                       "info unverified",
	} {
		moot := func(name string) bool { return name == "replaced" }
		sketch.ExpectFindings(t, Admission([]model.DryRun{run, {}}, map[model.DryRun]string{run: answer}, moot), want)
	}
}
