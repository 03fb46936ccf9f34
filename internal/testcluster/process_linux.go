package testcluster

import "syscall"

// endWithParent keeps a test that panics or times out from leaving a control plane behind.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
