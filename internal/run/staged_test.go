package run

import (
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func TestPacingIsCheckedAgainstTheStages(t *testing.T) {
	for pacing, want := range map[Pacing]string{
		{}: "<nil>", {Until: "move"}: "<nil>", {Abort: true}: "<nil>",
		{Until: "mvoe"}:              "--until & mvoe & move",
		{Until: "move", Abort: true}: "leave out --until",
	} {
		sketch.Expect(t, fmt.Sprint(pacing.Check("install", "move")), want)
	}
}
