package sketch

import "testing"

// listener notes a failure without failing the test.
type listener struct {
	testing.TB
	failed bool
}

func (l *listener) Errorf(string, ...any) { l.failed = true }

func TestExpect(t *testing.T) {
	for _, c := range []struct {
		answer, want string
		passes       bool
	}{
		{"", "", true},
		{"delete web", "", false},
		{"delete web", "delete & no keep", true},
		{"delete web", "delete & no web", false},
		{"", "delete & no keep", false},
		{"", "no keep", false},
		{"delete web", "no keep & no blocker", false},
		{"delete web", "no keep & ", false},
	} {
		heard := &listener{TB: t}
		if Expect(heard, c.answer, c.want); heard.failed == c.passes {
			t.Errorf("%q against %q: passed is %t", c.answer, c.want, !heard.failed)
		}
	}
}
