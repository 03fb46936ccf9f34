//go:build !windows

package gate

import (
	"context"
	"os/exec"
	"syscall"
)

func inShell(ctx context.Context, command string) *exec.Cmd {
	shell := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return shell
}

// endAll ends the shell's process group.
func endAll(shell *exec.Cmd) error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
