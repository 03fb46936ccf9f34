package input

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestErrorAfterAWriteIsNoLongerBadInput(t *testing.T) {
	bad := fmt.Errorf("recheck: %w", Badf("several meshes are installed"))
	if after := AfterWrites(bad); !IsBad(bad) || IsBad(after) || after.Error() != bad.Error() {
		t.Errorf("%v became %v", bad, after)
	}
	if !errors.Is(AfterWrites(io.EOF), io.EOF) || Bad(nil) != nil {
		t.Error("another error lost its identity")
	}
}
