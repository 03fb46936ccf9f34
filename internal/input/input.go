// Package input marks the errors that say that a request or a file is wrong, so that nothing was changed.
package input

import (
	"errors"
	"fmt"
)

type badError struct{ error }

func (e badError) Unwrap() error { return e.error }

// Bad marks an error, which may be nil.
func Bad(err error) error {
	if err == nil {
		return nil
	}
	return badError{err}
}

// Badf makes a marked error.
func Badf(format string, args ...any) error { return Bad(fmt.Errorf(format, args...)) }

// IsBad reports whether an error is marked.
func IsBad(err error) bool { return errors.As(err, new(badError)) }

// AfterWrites takes the mark away, since something may have changed by now.
func AfterWrites(err error) error {
	if IsBad(err) {
		return errors.New(err.Error())
	}
	return err
}
