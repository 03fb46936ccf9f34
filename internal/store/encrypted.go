package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"
)

const (
	ageSuffix = ".age"
	ageHeader = "age-encryption.org/"
)

// Encrypted encrypts what it writes if it has recipients, and opens what it finds encrypted.
type Encrypted struct {
	Store
	Keys Keys
}

// Write implements Store.
func (e Encrypted) Write(ctx context.Context, name string, data []byte) error {
	if !e.Keys.encrypt() {
		return e.Store.Write(ctx, name, data)
	}
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, e.Keys.recipients...)
	if err == nil {
		_, err = w.Write(data)
		err = errors.Join(err, w.Close())
	}
	if err != nil {
		return fmt.Errorf("encrypt %s: %w", name, err)
	}
	return e.Store.Write(ctx, name, sealed.Bytes())
}

// Read implements Store. It returns nothing of a document unless all of it is genuine.
func (e Encrypted) Read(ctx context.Context, name string, limit int64) ([]byte, error) {
	data, err := e.Store.Read(ctx, name, limit)
	var sealed io.Reader = bytes.NewReader(data)
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(data, []byte(armor.Header)):
		sealed = armor.NewReader(sealed)
	case len(data) < len(ageHeader) && strings.Contains(name, ".json"+ageSuffix):
		return nil, fmt.Errorf("%s is truncated", name)
	case !bytes.HasPrefix(data, []byte(ageHeader)):
		return data, nil
	}
	if len(e.Keys.identities) == 0 {
		return nil, fmt.Errorf("%s is encrypted; give its key file with --decrypt-with", name)
	}
	plain, err := age.Decrypt(sealed, e.Keys.identities...)
	if errors.As(err, new(*age.NoIdentityMatchError)) {
		return nil, fmt.Errorf("%s is encrypted to another key than --decrypt-with gives", name)
	} else if err == nil {
		data, err = io.ReadAll(plain)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be decrypted, because it is truncated or damaged: %w", name, err)
	}
	return data, nil
}
