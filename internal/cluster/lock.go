package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/meshctl/meshctl/model"
)

const (
	lockName      = "meshctl"
	leaseDuration = 30 * time.Second
	renewEvery    = 2 * time.Second

	commandAnnotation = "meshctl.io/command"
	hostAnnotation    = "meshctl.io/host"
	// endedAnnotation names the holder's job once that is over.
	endedAnnotation = "meshctl.io/ended"
	// proofAnnotation names a file that the holder keeps locked for as long as it lives.
	proofAnnotation = "meshctl.io/proof"
	proofPattern    = "meshctl-*.lock"
)

// LockedError says who holds the lock.
type LockedError struct {
	Lease   model.Ref
	Holder  string
	Command string
	Since   time.Time
}

func (e *LockedError) Error() string {
	return fmt.Sprintf("%s has been running %q since %s", e.Holder, e.Command, e.Since.UTC().Format(time.RFC3339))
}

// Lock is the right to change the cluster, held as a Lease.
type Lock struct {
	leases  coordinationclient.LeaseInterface
	holder  string
	proof   *flock.Flock
	renewed atomic.Int64
	stop    context.CancelFunc
	stopped chan struct{}
}

// LockState returns a LockedError if a live run holds the lock, and otherwise whether a dead one left its Lease.
func (c *Client) LockState(ctx context.Context, namespace string) (abandoned bool, err error) {
	lease, err := c.typed.CoordinationV1().Leases(namespace).Get(ctx, lockName, metav1.GetOptions{})
	if err != nil {
		return false, IgnoreGone(err)
	}
	return true, c.liveHolder(lease)
}

// EndedAt returns when a job was over whose run then died with the lock, or the zero time.
func (c *Client) EndedAt(ctx context.Context, namespace, job string) (ended time.Time) {
	lease, err := c.typed.CoordinationV1().Leases(namespace).Get(ctx, lockName, metav1.GetOptions{})
	if err == nil && lease.Annotations[endedAnnotation] == job {
		ended = ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time
	}
	return ended
}

func (c *Client) liveHolder(lease *coordinationv1.Lease) error {
	spec := lease.Spec
	last := ptr.Deref(spec.RenewTime, ptr.Deref(spec.AcquireTime, metav1.MicroTime{}))
	expired := c.Now().Sub(last.Time) > time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second
	if expired || ptr.Deref(spec.HolderIdentity, "") == "" || provedDead(lease) {
		return nil
	}
	return &LockedError{
		Lease: model.Ref{
			APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: lease.Namespace, Name: lease.Name,
		},
		Holder: *spec.HolderIdentity, Command: lease.Annotations[commandAnnotation],
		Since: ptr.Deref(spec.AcquireTime, last).Time,
	}
}

// provedDead reports whether the holder ran on this host and its file lock has fallen free.
func provedDead(lease *coordinationv1.Lease) bool {
	path := lease.Annotations[proofAnnotation]
	host, _ := os.Hostname()
	if ours, _ := filepath.Match(proofPattern, filepath.Base(path)); !ours ||
		host != lease.Annotations[hostAnnotation] {
		return false
	}
	// Containers can share a host name and not a file system, so a missing file proves nothing.
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	proof := flock.New(path, flock.SetFlag(os.O_RDONLY))
	free, err := proof.TryRLock()
	_ = proof.Unlock()
	return err == nil && free
}

// Acquire takes the lock and keeps it renewed. lost is called if it slips away.
func (c *Client) Acquire(ctx context.Context, namespace, command string, lost func(error)) (*Lock, error) {
	id := rand.Text()[:8]
	host, _ := os.Hostname()
	who := "unknown"
	if current, err := user.Current(); err == nil {
		who = current.Username
	}
	l := &Lock{
		leases: c.typed.CoordinationV1().Leases(namespace),
		holder: fmt.Sprintf("%s@%s (pid %d, run %s)", who, host, os.Getpid(), id),
		proof:  flock.New(filepath.Join(os.TempDir(), "meshctl-"+id+".lock")), stopped: make(chan struct{}),
	}
	annotations := map[string]string{commandAnnotation: command, hostAnnotation: host}
	// Without the file, a rerun merely waits for the Lease to expire.
	if held, err := l.proof.TryLock(); err == nil && held {
		annotations[proofAnnotation] = l.proof.Path()
	}
	l.renewed.Store(time.Now().UnixNano())
	if err := c.take(ctx, l, annotations); err != nil && ctx.Err() != nil {
		// The write may have landed, and its Lease would keep every run out until it expired.
		ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*renewEvery)
		defer cancel()
		return nil, errors.Join(err, l.deleteLease(ending))
	} else if err != nil {
		l.dropProof()
		return nil, err
	}
	var renewing context.Context
	renewing, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	go l.keep(renewing, c, lost)
	return l, nil
}

func (c *Client) take(ctx context.Context, l *Lock, annotations map[string]string) error {
	for {
		now := metav1.NewMicroTime(c.Now())
		wanted := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				Name: lockName, Labels: map[string]string{bookkeepingLabel: "lock"}, Annotations: annotations,
			},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity: &l.holder, LeaseDurationSeconds: ptr.To(int32(leaseDuration / time.Second)),
				AcquireTime: &now, RenewTime: &now,
			},
		}
		lease, err := l.leases.Get(ctx, lockName, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			lease, err = l.leases.Create(ctx, wanted, metav1.CreateOptions{})
		case err == nil && !l.holds(lease):
			if err := c.liveHolder(lease); err != nil {
				return err
			}
			wanted.ResourceVersion = lease.ResourceVersion
			if provedDead(lease) {
				defer os.Remove(lease.Annotations[proofAnnotation]) //nolint:errcheck // Only tidiness depends on it.
			}
			lease, err = l.leases.Update(ctx, wanted, metav1.UpdateOptions{})
		}
		if err == nil && l.holds(lease) {
			return nil
		}
		if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("take the lock: %w", err)
		}
	}
}

func (l *Lock) holds(lease *coordinationv1.Lease) bool {
	return ptr.Deref(lease.Spec.HolderIdentity, "") == l.holder
}

// ErrLockLost says that a run must stop at once.
var ErrLockLost = errors.New("the lock was lost, so another run may be at work")

// Check fails once the Lease may have expired. It reads the wall clock, which runs on while a laptop sleeps.
func (l *Lock) Check() error {
	if time.Since(time.Unix(0, l.renewed.Load())) >= leaseDuration {
		return fmt.Errorf("%w: its Lease was not renewed for %s", ErrLockLost, leaseDuration)
	}
	return nil
}

func (l *Lock) keep(ctx context.Context, c *Client, lost func(error)) {
	defer close(l.stopped)
	_ = wait.PollUntilContextCancel(ctx, renewEvery, false, func(ctx context.Context) (bool, error) {
		err := errors.Join(l.renew(ctx, c), l.Check())
		if errors.Is(err, ErrLockLost) {
			lost(err)
			return true, nil
		}
		return false, nil
	})
}

func (l *Lock) renew(ctx context.Context, c *Client) error {
	ctx, cancel := context.WithTimeout(ctx, 2*renewEvery)
	defer cancel()
	began := time.Now()
	lease, err := l.leases.Get(ctx, lockName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !l.holds(lease) {
		return fmt.Errorf("%w: its Lease was deleted or taken over", ErrLockLost)
	} else if err != nil {
		return err
	}
	lease.Spec.RenewTime = ptr.To(metav1.NewMicroTime(c.Now()))
	if _, err = l.leases.Update(ctx, lease, metav1.UpdateOptions{}); err == nil {
		l.renewed.Store(began.UnixNano())
	}
	return err
}

// MarkEnded notes on the Lease that a job is over.
func (l *Lock) MarkEnded(ctx context.Context, job string) error {
	return retryConflicts(ctx, func() error {
		lease, err := l.leases.Get(ctx, lockName, metav1.GetOptions{})
		if err == nil && l.holds(lease) {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, endedAnnotation, job)
			_, err = l.leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
		return err
	})
}

// Release deletes the Lease, if it is still this run's.
func (l *Lock) Release(ctx context.Context) error {
	l.stop()
	<-l.stopped
	return l.deleteLease(ctx)
}

func (l *Lock) deleteLease(ctx context.Context) error {
	err := IgnoreGone(retryConflicts(ctx, func() error {
		lease, err := l.leases.Get(ctx, lockName, metav1.GetOptions{})
		if err != nil || !l.holds(lease) {
			return err
		}
		return l.leases.Delete(ctx, lockName,
			metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &lease.ResourceVersion}})
	}))
	if err != nil {
		// The file stays, as proof for the next run that this one is over.
		_ = l.proof.Unlock()
		return fmt.Errorf("release the lock: %w", err)
	}
	l.dropProof()
	return nil
}

func (l *Lock) dropProof() {
	_ = l.proof.Unlock()
	_ = os.Remove(l.proof.Path())
}
