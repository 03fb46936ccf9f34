package gate

import (
	"context"
	"os/exec"
	"strconv"
	"syscall"
)

func inShell(ctx context.Context, command string) *exec.Cmd {
	shell := exec.CommandContext(ctx, "cmd.exe")
	// cmd.exe does not read its arguments as Go quotes them.
	shell.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /S /C "` + command + `"`}
	return shell
}

// endAll ends the shell and its descendants, for as long as the shell lives.
func endAll(shell *exec.Cmd) error {
	if shell.ProcessState != nil {
		return nil
	}
	return exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(shell.Process.Pid)).Run()
}
