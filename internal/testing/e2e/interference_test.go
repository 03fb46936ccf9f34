package e2e

import (
	"net/http"
	"strings"
	"sync"

	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// through sends meshctl's requests through a proxy until the returned function is called.
func (s *scene) through(interfere testcluster.Interference) (direct func()) {
	proxy, err := s.NewProxy(interfere)
	s.Must(err)
	earlier := s.env
	s.env = append(s.env, "KUBECONFIG="+proxy.Kubeconfig)
	direct = sync.OnceFunc(func() {
		proxy.Close()
		s.env = earlier
	})
	s.t.Cleanup(direct)
	return direct
}

// justBefore does something when meshctl first sends a request with the method and a path that contains the part.
func (s *scene) justBefore(method, pathPart string, do func()) (direct func()) {
	once := sync.OnceFunc(do)
	return s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.Method == method && strings.Contains(request.URL.Path, pathPart) && !isDryRun(request) {
			once()
		}
		next.ServeHTTP(w, request)
	})
}

func isDryRun(request *http.Request) bool { return request.URL.Query().Has("dryRun") }

// refusing answers the chosen requests as a policy that forbids them would.
func (s *scene) refusing(chosen func(*http.Request) bool) (direct func()) {
	return s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if chosen(request) {
			w.WriteHeader(http.StatusForbidden)
		} else {
			next.ServeHTTP(w, request)
		}
	})
}

// killDuring runs a command, and kills it in place of its first request with the method and a path that contains the
// part. A part that ends in "?dryRun" means a dry run.
func (s *scene) killDuring(method, pathPart, line string) {
	var run *running
	// Writes pass one at a time, so that none lands after the kill.
	var mu sync.Mutex
	killed := false
	defer s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		part, dryRun := strings.CutSuffix(pathPart, "?dryRun")
		if chosen := request.Method == method && strings.Contains(request.URL.Path, part) && isDryRun(request) == dryRun; chosen ||
			isWrite(request) {
			mu.Lock()
			defer mu.Unlock()
			killed = killed || chosen
			if killed {
				_ = run.Process.Kill()
				panic(http.ErrAbortHandler)
			}
		}
		next.ServeHTTP(w, request)
	})()
	mu.Lock()
	run = s.start(line)
	mu.Unlock()
	run.finish(-1)
}
