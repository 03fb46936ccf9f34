package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

// bucket is a real S3 server on loopback, behind a proxy that can take it away.
type bucket struct {
	// folder holds its objects as files.
	folder string
	env    []string
	// puts is how many more writes succeed.
	puts atomic.Int64
}

func (s *scene) startBucket() *bucket {
	root := s.t.TempDir()
	b := &bucket{folder: filepath.Join(root, "backups")}
	b.puts.Store(math.MaxInt32)
	s.Must(os.Mkdir(b.folder, 0o700))
	path, err := testcluster.Tool("rclone")
	s.Must(err)
	server := exec.CommandContext(s.t.Context(), path, "serve", "s3", root, "--addr=127.0.0.1:0", "--auth-key=test-account,test-password")
	server.Env = []string{"HOME=" + s.t.TempDir()}
	log, err := server.StderrPipe()
	s.Must(err)
	s.Must(server.Start())
	s.t.Cleanup(func() { _ = server.Wait() })
	var address string
	for lines := bufio.NewScanner(log); address == "" && lines.Scan(); {
		address = regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(lines.Text())
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPut && b.puts.Add(-1) < 0 || b.puts.Load() < 0 {
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, request)
	}))
	s.t.Cleanup(proxy.Close)
	b.env = []string{
		"AWS_ENDPOINT_URL=" + proxy.URL, "AWS_ACCESS_KEY_ID=test-account", "AWS_SECRET_ACCESS_KEY=test-password", "AWS_MAX_ATTEMPTS=1",
	}
	s.env = append(s.env, b.env...)
	return b
}

func (s *scene) ageKey() (file, recipient string) {
	file = filepath.Join(s.t.TempDir(), "key.txt")
	s.Run("", "age-keygen", "-o", file)
	return file, strings.TrimSpace(s.Run("", "age-keygen", "-y", file))
}

// expectOnlyCiphertext requires each file under some folders to be encrypted, or too small to hold an object.
func (s *scene) expectOnlyCiphertext(folders ...string) {
	s.t.Helper()
	for _, folder := range folders {
		s.Must(filepath.WalkDir(folder, func(path string, entry fs.DirEntry, _ error) error {
			if text, _ := os.ReadFile(path); !entry.IsDir() && len(text) > 200 &&
				!bytes.HasPrefix(text, []byte("age-encryption.org/")) {
				return fmt.Errorf("%s is plaintext", path)
			}
			return nil
		}))
	}
}

func TestBackupInABucketOutlivesMachinesAndTheStore(t *testing.T) {
	t.Parallel()
	for _, encrypted := range []bool{false, true} {
		t.Run(fmt.Sprint("encrypted=", encrypted), func(t *testing.T) {
			s := newScene(t)
			b := s.startBucket()
			s.InstallLinkerd(stage.Linkerd)
			whole, issuer := s.CensusAtRest(), s.issuer()
			line, opening := "uninstall linkerd --yes --backup-dir s3://backups/mesh", ""
			if key, recipient := s.ageKey(); encrypted {
				line, opening = line+" --encrypt-to "+recipient, " --decrypt-with "+key
			} else {
				expectContains(t, s.meshctl(badUsage, line).Error, "--encrypt-to", "--no-encrypt")
				s.meshctl(badUsage, "uninstall linkerd --plan --out s3://backups/plan.json")
				line += " --no-encrypt"
			}

			expectContains(t, s.text(badUsage, "uninstall --yes --backup-dir gs://backups"), "s3://")
			s.meshctl(failed, strings.Replace(line, "//backups", "//missing", 1))
			s.env = append(s.env, "AWS_SECRET_ACCESS_KEY=wrong")
			s.meshctl(failed, line)
			s.env = append(s.env, b.env...)
			if lost := testcluster.Difference(whole, s.Census()); len(lost) > 0 {
				t.Fatalf("with no backup: %q", lost)
			}

			b.puts.Store(6)
			cut := s.meshctl(failed, line)
			s.expectPresent("namespace linkerd")
			b.puts.Store(math.MaxInt32)
			s.elsewhere()
			finished := s.meshctl(done, line)
			if !strings.HasPrefix(finished.Backup, "s3://backups/mesh/") || finished.Backup != cut.Backup {
				t.Fatalf("the backups are %s and %s", cut.Backup, finished.Backup)
			}
			s.expectLeft()
			if encrypted {
				s.expectOnlyCiphertext(b.folder, s.backups)
			}

			s.elsewhere()
			s.meshctl(done, "restore --yes "+finished.Backup+opening)
			s.meshctl(done, "check").expectQuiet()
			if s.meshctl(done, "diff"); s.issuer() != issuer {
				t.Fatal("another issuer has come back")
			}
		})
	}
}

func TestEncryptedFilesOpenOnlyWholeAndWithTheirKey(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	key, recipient := s.ageKey()
	spare, spareRecipient := s.ageKey()
	wrong, _ := s.ageKey()
	sealing, saved := " --encrypt-to "+recipient+" --encrypt-to "+spareRecipient, filepath.Join(t.TempDir(), "plan")

	text, err := os.ReadFile(key)
	s.Must(err)
	secret := regexp.MustCompile(`AGE-SECRET\S+`).FindString(string(text))
	expectLacks(t, s.text(badUsage, "cleanup --encrypt-to "+secret)+s.text(badUsage, "cleanup --decrypt-with "+secret), secret)

	vault := t.TempDir()
	s.meshctl(done, "install linkerd --plan --out "+saved+sealing+" --backup-dir "+vault+s.from(stage.Linkerd))
	expectContains(t, s.text(badUsage, "apply --yes "+saved), "--decrypt-with")
	installed := s.meshctl(done, "apply --yes "+saved+" --decrypt-with "+spare)
	if filepath.Dir(installed.AnchorKey) != vault {
		t.Fatalf("the plan's place for backups was lost: %s", installed.AnchorKey)
	}
	s.expectOnlyCiphertext(vault, s.backups)
	expectContains(t, s.Run("", "age", "-d", "-i", key, installed.AnchorKey), "PRIVATE KEY")

	s.meshctl(done, "rotate anchor --yes --until trust-both --backup-dir "+vault+sealing)
	s.meshctl(done, "status").expect(model.Warning, model.JobInProgress, "--backup-dir "+vault+sealing)
	s.meshctl(done, "rotate anchor --yes --abort --backup-dir "+vault+sealing)

	s.killAt(12, true, "uninstall linkerd --yes"+sealing)
	expectContains(t, s.meshctl(failed, "uninstall linkerd --yes").Error, "--encrypt-to")
	backup := s.meshctl(done, "uninstall linkerd --yes"+sealing).Backup
	s.expectOnlyCiphertext(s.backups, filepath.Dir(saved))
	expectContains(t, s.Run("", "age", "-d", "-i", key, backup), `"Backup"`)

	expectContains(t, s.meshctl(badUsage, "restore --yes --decrypt-with "+wrong, backup).Error, "another key")
	part := strings.TrimSuffix(backup, ".json.age") + ".part-2.json.age"
	whole, err := os.ReadFile(part)
	s.Must(err)
	s.Must(os.WriteFile(part, whole[:len(whole)-9], 0o600))
	expectContains(t, s.meshctl(badUsage, "restore --yes --decrypt-with "+key, backup).Error, "truncated")
	s.Must(os.WriteFile(part, whole, 0o600))
	s.meshctl(done, "restore --yes --decrypt-with "+key, backup)
	s.meshctl(done, "diff")
	s.meshctl(done, "check").expectQuiet()
}
