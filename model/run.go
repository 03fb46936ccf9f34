package model

import "time"

// Run is one run of meshctl that has changed a mesh. It holds no secret.
type Run struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// User is who the API server took the caller for.
	User    string `json:"user,omitempty"`
	Command string `json:"command"`
	Title   string `json:"title"`
	// Outcome is "succeeded", "failed", "paused" or, while the run goes on or if it was killed, "unfinished".
	Outcome string `json:"outcome"`
	Backup  string `json:"backup,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

// Backup describes a stored backup. Of one that cannot be read, only what its name says is known.
type Backup struct {
	Path    string    `json:"path"`
	Time    time.Time `json:"time"`
	Command string    `json:"command"`
	Cluster string    `json:"cluster,omitempty"`
	Mesh    string    `json:"mesh,omitempty"`
	// Unread says why it cannot be read.
	Unread string `json:"unread,omitempty"`
}
