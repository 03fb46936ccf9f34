package store

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"
	"filippo.io/age/tag"
	"golang.org/x/crypto/ssh"

	"github.com/meshctl/meshctl/internal/files"
)

// Keys say whom documents are encrypted to, and what opens them. The zero value does neither.
type Keys struct {
	recipients []age.Recipient
	identities []age.Identity
}

func (k Keys) encrypt() bool { return len(k.recipients) > 0 }

// ReadKeys parses age recipients, and reads a file of identities unless its path is empty.
// No error quotes either, since a private key is easily given in the wrong place.
func ReadKeys(recipients []string, identityFile string) (keys Keys, err error) {
	for i, text := range recipients {
		parsed, err := parseRecipients(text)
		if err != nil {
			return keys, fmt.Errorf("--encrypt-to: recipient %d %w", i+1, err)
		}
		keys.recipients = append(keys.recipients, parsed...)
	}
	if keys.encrypt() {
		// Some kinds of recipient cannot be mixed.
		if _, err := age.Encrypt(io.Discard, keys.recipients...); err != nil {
			return keys, fmt.Errorf("--encrypt-to: %w", err)
		}
	}
	if identityFile == "" {
		return keys, nil
	} else if privateKey.MatchString(identityFile) {
		return keys, errors.New("--decrypt-with takes the path of a key file, and not the key itself")
	}
	data, err := files.Read(identityFile, files.MiB)
	if err != nil {
		return keys, fmt.Errorf("--decrypt-with %w", err)
	}
	if keys.identities, err = parseIdentities(data); err != nil {
		return keys, fmt.Errorf("--decrypt-with %s: %w", identityFile, err)
	}
	return keys, nil
}

var (
	privateKey = regexp.MustCompile(`AGE-SECRET-KEY-|AGE-PLUGIN-|PRIVATE KEY-----`)
	// pluginKey has a name before a second 1, which the rest of a key never contains.
	pluginKey      = regexp.MustCompile(`^age1[a-z0-9.+_-]+1[02-9ac-hj-np-z]{6,}$`)
	sshKey         = regexp.MustCompile(`^(ssh|ecdsa|sk)-`)
	errNoRecipient = errors.New("is no age public key, which starts with age1, and no SSH one; " +
		"age-keygen -y prints that of a key file")
)

func parseRecipients(text string) (recipients []age.Recipient, err error) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		recipient, err := parseRecipient(line)
		if err != nil {
			return nil, err
		}
		recipients = append(recipients, recipient)
	}
	if len(recipients) == 0 {
		return nil, errNoRecipient
	}
	return recipients, nil
}

func parseRecipient(text string) (recipient age.Recipient, err error) {
	switch {
	case sshKey.MatchString(text):
		if recipient, err = agessh.ParseRecipient(text); err != nil {
			return nil, errors.New("is no SSH key that age takes: a whole ssh-ed25519 key, or ssh-rsa from 2048 bits")
		}
	case strings.HasPrefix(text, "age1tag1"), strings.HasPrefix(text, "age1tagpq1"):
		recipient, err = tag.ParseRecipient(text)
	case strings.HasPrefix(text, "age1pq1"):
		recipient, err = age.ParseHybridRecipient(text)
	case pluginKey.MatchString(text):
		return nil, errors.New("needs an age plugin, and meshctl runs none; give a key from age-keygen, an SSH key, " +
			"or the plugin's age1tag1 recipient if it has one")
	case strings.HasPrefix(text, "age1"):
		recipient, err = age.ParseX25519Recipient(text)
	default:
		return nil, errNoRecipient
	}
	if err != nil {
		return nil, errors.New("is no age public key, though it starts like one; it is cut short or mistyped")
	}
	return recipient, nil
}

func parseIdentities(data []byte) ([]age.Identity, error) {
	const instead = "; open the file with age --decrypt first"
	errPassphrase := errors.New("the key needs a passphrase, and meshctl asks for none" + instead)
	decoded, err := files.Decode(data)
	text := trimLines(string(decoded))
	switch {
	case strings.HasPrefix(string(data), ageHeader), strings.Contains(text, armor.Header):
		return nil, errPassphrase
	case err != nil:
		return nil, err
	case strings.Contains(text, "PRIVATE KEY-----"):
		identity, err := agessh.ParseIdentity([]byte(text))
		if errors.As(err, new(*ssh.PassphraseMissingError)) {
			return nil, errPassphrase
		} else if err != nil {
			return nil, errors.New("not an SSH key that age takes: a whole Ed25519 key, or RSA from 2048 bits")
		}
		return []age.Identity{identity}, nil
	case strings.Contains("\n"+text, "\nAGE-PLUGIN-"):
		return nil, errors.New("the key needs an age plugin, and meshctl runs none" + instead)
	}
	identities, err := age.ParseIdentities(strings.NewReader(text))
	if err != nil {
		return nil, errors.New("not a key file as age-keygen writes it, in which each line is a comment or a whole " +
			"AGE-SECRET-KEY, and not a private SSH key")
	}
	return identities, nil
}

func trimLines(text string) string {
	var trimmed strings.Builder
	for line := range strings.Lines(text) {
		trimmed.WriteString(strings.TrimSpace(line) + "\n")
	}
	return trimmed.String()
}
