//go:build !linux

package testcluster

import "syscall"

func endWithParent() *syscall.SysProcAttr { return nil }
