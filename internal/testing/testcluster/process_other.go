//go:build !linux

package testcluster

import (
	"os"
	"syscall"
)

// Sending these fails, so programs are paused on Linux only.
var pauseSignal, resumeSignal os.Signal

func endWithParent() *syscall.SysProcAttr { return nil }
