package e2e

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
)

const seedVariable = "MESHCTL_TEST_FAULT_SEED"

// mostWrites saves the sample an undisturbed run of each job. A number that is too high only costs such a run now and
// then. One that is too low would hide the last writes, so the full sweep fails on it.
var mostWrites = map[string]int{
	"uninstall": 39, "upgrade": 20, "rollback": 20, "repair": 9, "restore": 32,
	"rotate": 35, "rotate-abort": 24, "canary": 54, "canary-abort": 28, "migrate": 12, "migrate-abort": 12,
}

// With MESHCTL_TEST_FAULTS=all this tries every point, and otherwise one in each job.
func TestKilledAtEachWrite(t *testing.T) {
	t.Parallel()
	scenarios := maps.Clone(faultScenarios)
	maps.Copy(scenarios, stagedScenarios)
	all, seed := os.Getenv("MESHCTL_TEST_FAULTS") == "all", faultSeed(t)
	if !all {
		t.Logf("to repeat this sample: %s=%s", seedVariable, seed)
	}
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			switch {
			case mostWrites[name] == 0:
				t.Fatal("mostWrites lacks this job")
			case all:
				killAtEveryPoint(t, scenario, mostWrites[name])
			default:
				killAtOnePoint(t, scenario, mostWrites[name], seed+" "+name)
			}
		})
	}
}

// faultSeed differs from commit to commit, so that the samples add up.
func faultSeed(t *testing.T) string {
	if seed := os.Getenv(seedVariable); seed != "" {
		return seed
	}
	if commit, err := exec.Command("git", "-C", stage.Root(), "rev-parse", "HEAD").Output(); err == nil {
		return strings.TrimSpace(string(commit))
	}
	// Without git, the program stands for its source.
	program, err := os.ReadFile(binary)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(program))
}

// killPoint is the moment before or after the API server gets a run's nth write.
type killPoint struct {
	n     int
	after bool
}

func (p killPoint) String() string { return fmt.Sprintf("write %d after=%t", p.n, p.after) }

// try runs a scenario with a kill at the point. It returns how many writes it saw, which is less than n if the run
// ended first.
func (p killPoint) try(t *testing.T, scenario func(*scene, interruption)) (seen int) {
	scenario(serialScene(t, samples), func(s *scene, line string) *result {
		seen = s.killAt(p.n, p.after, line)
		return s.meshctl(done, line)
	})
	return seen
}

func (p killPoint) expectKill(t *testing.T, scenario func(*scene, interruption)) {
	if seen := p.try(t, scenario); seen < p.n {
		t.Fatalf("the run ended after %d writes, and was never killed", seen)
	}
}

func killAtOnePoint(t *testing.T, scenario func(*scene, interruption), most int, seed string) {
	random := rand.New(rand.NewChaCha8(sha256.Sum256([]byte(seed))))
	draw := func(writes int) killPoint { return killPoint{1 + random.IntN(writes), random.IntN(2) == 1} }
	p := draw(most)
	seen := p.n
	if !t.Run(p.String(), func(t *testing.T) { seen = p.try(t, scenario) }) || seen == p.n {
		return
	} else if seen == 0 {
		t.Fatal("the job wrote nothing")
	}
	t.Logf("the job ended after %d writes, and mostWrites says %d", seen, most)
	p = draw(seen)
	t.Run(p.String(), func(t *testing.T) { p.expectKill(t, scenario) })
}

func killAtEveryPoint(t *testing.T, scenario func(*scene, interruption), most int) {
	var writes int
	t.Run("undisturbed", func(t *testing.T) { writes = killPoint{n: 1000}.try(t, scenario) })
	if t.Logf("%d writes: %d points", writes, 2*writes); writes > most {
		t.Errorf("mostWrites says %d, so the sample never reaches the last writes", most)
	}
	for n := 1; n <= writes; n++ {
		for _, p := range []killPoint{{n, false}, {n, true}} {
			t.Run(p.String(), func(t *testing.T) {
				t.Parallel()
				p.expectKill(t, scenario)
			})
		}
	}
}
