package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/meshctl/meshctl/internal/files"
)

const apiVersion = "meshctl/v1"

// formatVersion is that of the plans and backups that this meshctl writes.
const formatVersion = 1

// envelope wraps a plan or a backup, so that a reader can tell a newer, cut or altered file from a good one.
type envelope struct {
	APIVersion    string          `json:"apiVersion"`
	Kind          string          `json:"kind"`
	FormatVersion int             `json:"formatVersion"`
	SHA256        string          `json:"sha256"`
	Content       json.RawMessage `json:"content"`
}

// checksum ignores white space, so that an editor's line ends and indentation are no alteration.
func checksum(content []byte) (string, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, content); err != nil {
		return "", err
	}
	sum := sha256.Sum256(compact.Bytes())
	return hex.EncodeToString(sum[:]), nil
}

// checkExtent refuses content that would take far more memory decoded than it takes as text. A backup holds whatever
// the API server did, so only its lists are bounded, beyond what any object can have.
func checkExtent(kind string, content []byte) error {
	const longestList, planItems, planLevels = 1_000_000, 2_000_000, 2 * files.MaxLevels
	switch extent, isPlan := files.MeasureJSON(content), kind == "Plan"; {
	case extent.LongestList > longestList:
		return fmt.Errorf("the %s has a list of more than 1,000,000 items", strings.ToLower(kind))
	case isPlan && extent.Items > planItems:
		return errors.New("the plan's lists have more than 2,000,000 items in all")
	case isPlan && extent.Levels > planLevels:
		return fmt.Errorf("the plan is nested more than %d levels deep", planLevels)
	}
	return nil
}

func seal[T any](kind string, content T, limit int) ([]byte, error) {
	encoded, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	if err := checkExtent(kind, encoded); err != nil {
		return nil, err
	}
	sum := sha256.Sum256(encoded)
	wrapped := envelope{
		APIVersion: apiVersion, Kind: kind, FormatVersion: formatVersion, SHA256: hex.EncodeToString(sum[:]),
		Content: encoded,
	}
	data, err := json.MarshalIndent(wrapped, "", " ")
	if err == nil && len(data) >= limit {
		// A file that could not be read back is worse than none.
		return nil, fmt.Errorf("the %s would pass the limit of %d MiB", strings.ToLower(kind), limit/files.MiB)
	}
	return append(data, '\n'), err
}

func unseal[T any](kind string, data []byte) (*T, error) {
	name := strings.ToLower(kind)
	var wrapped envelope
	err := json.Unmarshal(data, &wrapped)
	var syntax *json.SyntaxError
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return nil, errors.New("the file is empty")
	case errors.As(err, &syntax) && strings.Contains(err.Error(), "unexpected end"):
		return nil, fmt.Errorf("the %s is truncated", name)
	case errors.As(err, &syntax):
		line := bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n")) + 1
		return nil, fmt.Errorf("line %d: not a meshctl %s, or a damaged one: %w", line, name, err)
	case !strings.HasPrefix(wrapped.APIVersion, "meshctl/") || wrapped.Kind == "":
		return nil, fmt.Errorf("not a meshctl %s", name)
	case wrapped.Kind != kind:
		return nil, fmt.Errorf("it is a %.20q, not a %s", wrapped.Kind, name)
	case wrapped.APIVersion != apiVersion || wrapped.FormatVersion > formatVersion:
		return nil, fmt.Errorf("written by a newer meshctl, in format version %d of %.20q; this one reads version %d",
			wrapped.FormatVersion, wrapped.APIVersion, formatVersion)
	}
	if sum, sumErr := checksum(wrapped.Content); err != nil || sumErr != nil || sum != wrapped.SHA256 ||
		wrapped.FormatVersion < 1 {
		return nil, fmt.Errorf("the %s was altered: its checksum does not match", name)
	}
	if err := checkExtent(kind, wrapped.Content); err != nil {
		return nil, err
	}
	content := new(T)
	if err := json.Unmarshal(wrapped.Content, content); err != nil {
		return nil, fmt.Errorf("the %s is malformed: %w", name, err)
	}
	return content, nil
}

func readSealed[T any](ctx context.Context, from Store, kind, name string, limit int64) (*T, error) {
	data, err := from.Read(ctx, name, limit)
	if err != nil {
		return nil, err
	}
	text, err := files.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	content, err := unseal[T](kind, text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return content, nil
}
