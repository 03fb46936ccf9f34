package checks

import "testing"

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
