package store

import (
	"cmp"

	"github.com/meshctl/meshctl/internal/input"
)

// Safekeeping says where a job's backups and generated keys go, and who can read them.
// Plans and run records carry it, so that no later command sends them elsewhere by leaving a flag out.
type Safekeeping struct {
	// Dir is an absolute path, a URL, or "" for the user's state folder.
	Dir       string   `json:"backupDir,omitempty"`
	EncryptTo []string `json:"encryptTo,omitempty"`
	// NoEncrypt says that whoever can read the bucket may read Secrets.
	NoEncrypt bool `json:"noEncrypt,omitempty"`
}

// Or fills in from an earlier choice what this one leaves open. It never gives up encryption.
func (s Safekeeping) Or(earlier Safekeeping) Safekeeping {
	if len(s.EncryptTo) == 0 {
		s.EncryptTo = earlier.EncryptTo
	}
	s.Dir = cmp.Or(s.Dir, earlier.Dir)
	// Trust in one bucket is no trust in another.
	s.NoEncrypt = (s.NoEncrypt || earlier.NoEncrypt && s.Dir == earlier.Dir) && len(s.EncryptTo) == 0
	return s
}

// Check refuses to send plain text to a bucket that nobody has vouched for. planFile may be empty.
func (s Safekeeping) Check(planFile string) error {
	for _, place := range [][2]string{{"--backup-dir", s.Dir}, {"--out", planFile}} {
		if IsURL(place[1]) && len(s.EncryptTo) == 0 && !s.NoEncrypt {
			return input.Badf("%s would put Secrets and keys into a bucket in plain text; add --encrypt-to RECIPIENT, "+
				"or --no-encrypt if everybody who can read the bucket may have them", place[0])
		}
	}
	return nil
}

// To returns the keys with other recipients.
func (k Keys) To(recipients []string) (Keys, error) {
	other, err := ReadKeys(recipients, "")
	k.recipients = other.recipients
	return k, err
}

// Flags are the words that give a command the same.
func (s Safekeeping) Flags() (words []string) {
	if s.Dir != "" {
		words = append(words, "--backup-dir", s.Dir)
	}
	for _, recipient := range s.EncryptTo {
		words = append(words, "--encrypt-to", recipient)
	}
	if s.NoEncrypt {
		words = append(words, "--no-encrypt")
	}
	return words
}
