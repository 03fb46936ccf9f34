//go:build linux

package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// network is a network namespace. One thread lives in it, and the sockets and processes that it makes stay there.
type network struct {
	ctx   context.Context
	calls chan func()
}

// newNetwork returns one that forwards for as long as the context lasts.
func newNetwork(ctx context.Context) (*network, error) {
	n := &network{ctx: ctx, calls: make(chan func())}
	go func() {
		// The thread must never end: a control plane that it has started earlier would die with it.
		runtime.LockOSThread()
		for call := range n.calls {
			call()
		}
	}()
	return n, n.inside(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace, which make test-real gives the right to: %w", err)
		}
		return raiseLoopback()
	})
}

func (n *network) inside(call func() error) error {
	result := make(chan error)
	n.calls <- func() { result <- call() }
	return <-result
}

func raiseLoopback() error {
	socket, socketErr := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	request, err := unix.NewIfreq("lo")
	if err := errors.Join(socketErr, err); err != nil {
		return err
	}
	if err = unix.IoctlIfreq(socket, unix.SIOCGIFFLAGS, request); err == nil {
		request.SetUint16(request.Uint16() | unix.IFF_UP)
		err = unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
	}
	return errors.Join(err, unix.Close(socket))
}

const loopback = "127.0.0.1"

func (n *network) dial(port string) (conn net.Conn, err error) {
	err = n.inside(func() error {
		conn, err = net.Dial("tcp", net.JoinHostPort(loopback, port))
		return err
	})
	return conn, err
}

// forward joins each connection to a port inside with one that leads elsewhere.
func (n *network) forward(port string, dial func() (net.Conn, error)) error {
	var listener net.Listener
	if err := n.inside(func() (err error) {
		listener, err = net.Listen("tcp", net.JoinHostPort(loopback, port))
		return err
	}); err != nil {
		return err
	}
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				if far, err := dial(); err == nil {
					testcluster.Splice(near, far)
				}
				_ = near.Close()
			}()
		}
	}()
	return nil
}
