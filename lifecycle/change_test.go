package lifecycle

import (
	"errors"
	"strings"
	"testing"
)

func TestErrorAfterAWriteIsNoInputError(t *testing.T) {
	err := afterWrites(&stepError{err: badInput(errors.New("several meshes are installed"))})
	if errors.As(err, new(*InputError)) || !strings.Contains(err.Error(), "several meshes") {
		t.Fatal(err)
	}
	if !errors.Is(afterWrites(errRediagnosed), errRediagnosed) {
		t.Fatal("another error lost its identity")
	}
}
