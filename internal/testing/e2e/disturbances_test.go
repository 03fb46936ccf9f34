package e2e

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/model"
)

// pause is a job that has been paused, and what must be true of the scene once it has ended.
type pause struct {
	*scene
	stagedJob
	flags, backup string
	random        *rand.Rand
	workloads     []string
	// given is the release that has been given a value in the pause.
	given release
	// mustBlock is a finding without which the job may not go on.
	mustBlock model.Code
	// killed is set if a run may have left the cluster where it never comes to rest.
	killed bool
}

const givenValue = "podLabels.given"

func (p *pause) upgrade(r release) {
	chart := r.chart
	if strings.Contains(p.Helm("get metadata -n "+r.namespace, r.name), "APP_VERSION: 1.30.3") {
		chart = strings.Replace(chart, "1.29.6", "1.30.3", 1)
	}
	p.Helm("upgrade --reuse-values --set "+givenValue+"=meanwhile -n "+r.namespace, r.name, chart)
	p.given = r
}

// uninstall leaves the history of any release that the job does not install again.
func (p *pause) uninstall(r release) {
	p.Helm(fmt.Sprintf("uninstall --wait --keep-history=%t -n %s", r != p.successor && p.random.IntN(2) == 0, r.namespace), r.name)
}

// A disturbance applies to the jobs whose names match its pattern.
var disturbances = map[string]struct {
	jobs model.Pattern
	do   func(*pause)
}{
	"helm rollback":         {"*", func(p *pause) { p.Helm("rollback -n "+p.plane.namespace, p.plane.name) }},
	"upgraded plane":        {"*", func(p *pause) { p.upgrade(p.plane) }},
	"upgraded other":        {"*", func(p *pause) { p.upgrade(p.other) }},
	"upgraded successor":    {"canary", func(p *pause) { p.upgrade(p.successor) }},
	"uninstalled plane":     {"*", func(p *pause) { p.uninstall(p.plane) }},
	"uninstalled other":     {"*", func(p *pause) { p.uninstall(p.other) }},
	"uninstalled successor": {"canary", func(p *pause) { p.uninstall(p.successor) }},
	"deleted secret": {"!canary|migration", func(p *pause) {
		p.Kubectl("delete secret meshctl-rotation -n " + p.plane.namespace)
	}},
	"deleted record": {"*", func(p *pause) {
		for _, name := range strings.Fields(p.Kubectl("get configmaps -o name")) {
			if strings.Contains(name, "/meshctl-run-") {
				p.Kubectl("delete " + name)
			}
		}
	}},
	"newcomers": {"*", func(p *pause) {
		p.Apply(p.policy, deployment("shop/late", ""), namespace("late", p.optIn), deployment("late/web", ""))
		if p.workloads = append(p.workloads, "shop/late", "late/web"); strings.HasPrefix(p.line, "migrate") {
			p.mustBlock = model.UntranslatedPolicy
		}
	}},
	"restore": {"*", func(p *pause) {
		p.meshctl(refused, "restore --yes "+p.backup).expect(model.Blocker, model.JobInProgress)
	}},
	"kill": {"*", func(p *pause) {
		n, after := 2+p.random.IntN(10), p.random.IntN(2) == 0
		p.t.Log(killPoint{n, after})
		p.killAt(n, after, p.line+p.flags+" --yes")
		p.elsewhere()
		p.killed = true
	}},
}

// With MESHCTL_TEST_DISTURBANCES=all this tries every case, and otherwise a few.
func TestEveryJobOutlivesEveryDisturbance(t *testing.T) {
	t.Parallel()
	cases, seed := map[string]func(*testing.T){}, faultSeed(t)
	for job, j := range pausedJobs {
		for _, flags := range j.pauses {
			for disturbance, d := range disturbances {
				for _, way := range []string{"on", "back"} {
					name := strings.Join([]string{job, strings.TrimPrefix(flags, "--"), disturbance, way}, "+")
					if d.jobs.Matches(job) {
						cases[name] = func(t *testing.T) {
							s := sampleScene(t)
							s.shaken = true
							p := pauseJob(s, j.set, flags)
							p.random = rand.New(rand.NewChaCha8(sha256.Sum256([]byte(seed + name))))
							p.endure(d.do, way == "back")
						}
					}
				}
			}
		}
	}
	names := slices.Sorted(maps.Keys(cases))
	if os.Getenv("MESHCTL_TEST_DISTURBANCES") != "all" {
		t.Logf("to repeat this sample: %s=%s", seedVariable, seed)
		rand.New(rand.NewChaCha8(sha256.Sum256([]byte(seed)))).Shuffle(len(names), func(i, k int) {
			names[i], names[k] = names[k], names[i]
		})
		names = names[:3]
	}
	for _, name := range names {
		t.Run(name, cases[name])
	}
}

func pauseJob(s *scene, set func(*scene) stagedJob, flags string) *pause {
	p := &pause{scene: s, stagedJob: set(s), flags: flags, workloads: []string{"shop/web"}}
	// A rollback needs a revision to go to.
	p.Helm("upgrade --reuse-values -n "+p.plane.namespace, p.plane.name, p.plane.chart)
	p.Settle()
	if flags == "--csr" {
		_ = os.Remove(p.requestFile())
		p.flags += " " + p.requestFile()
	}
	return p
}

// endure pauses the job, disturbs it, and then takes it on or back, by any ways out that its reports name.
func (p *pause) endure(disturb func(*pause), back bool) {
	watch := p.WatchTrust(p.t.Context())
	p.backup, p.flags = p.meshctl(done, p.line+" --yes "+p.flags).Backup, ""
	if p.onward != nil {
		p.flags = p.onward()
	}
	if disturb(p); !p.killed {
		p.CensusAtRest()
	}
	broken, _ := watch.Verdict()
	if back {
		p.flags, p.mustBlock = " --abort", ""
	}
	ended, shown := p.followAdvice(p.line + p.flags)
	p.meshctl(done, "status").expectCount(model.JobInProgress, 0)
	expectContains(p.t, shown, string(p.mustBlock))
	rotates := strings.HasPrefix(p.line, "rotate")
	if rotates && !p.exists("deployment -n linkerd linkerd-identity") && !p.exists("deployment -n istio-system istiod") {
		// Without a control plane, a rotation can only be given up, or taken back before it has changed anything.
		if ended != "" && !strings.Contains(ended, "--abort") {
			p.t.Fatalf("%s has succeeded without a control plane", ended)
		}
		return
	} else if ended == "" {
		p.t.Fatalf("the job was given up, although it has a control plane:\n%s", shown)
	}
	p.judge(ended, shown)
	if !rotates {
		return
	}
	// The watch looks five times a second.
	time.Sleep(time.Second / 2)
	if breach, _ := watch.Verdict(); breach != broken || watch.Present() != "" {
		p.t.Fatalf("first %q, and at the end %q", breach, watch.Present())
	}
}

func (p *pause) judge(ended, shown string) {
	switch {
	case strings.Contains(ended, "--from istio --to linkerd"):
		p.undone(p.workloads...)
	case !strings.Contains(ended, "--abort"), strings.Contains(shown, "No migration is under way"):
		p.reached(p.workloads...)
	default:
		p.undone(p.workloads...)
	}
	for name := range p.Census() {
		expectLacks(p.t, name, "/meshctl-")
	}
	if r := p.given; r.name != "" && !strings.Contains(shown, givenValue) {
		if !p.exists("secrets -l owner=helm,name=" + r.name + " -n " + r.namespace) {
			r = map[release]release{p.plane: p.successor, p.successor: p.plane}[r]
		}
		expectContains(p.t, p.Helm("get values -n "+r.namespace, r.name), "given: meanwhile")
	}
}

var (
	advisedCommand = regexp.MustCompile(`\b(meshctl|kubectl) (\w+ [^.]*(\.\S[^.]*)*)$`)
	advisedFlag    = regexp.MustCompile(`--allow [a-z-]+`)
)

// followAdvice runs a command, and does what each refusal says. It returns the command that ended the job, or "" if
// that was given up, and the blockers and notes on the way.
func (p *pause) followAdvice(line string) (ended, shown string) {
	for range 5 {
		res := p.start(line+" --yes", "-o", "json").finish(done, refused)
		at := slices.IndexFunc(res.Findings, func(f model.Finding) bool { return f.Severity == model.Blocker })
		if at < 0 {
			return line, shown + fmt.Sprint(res.Notes)
		}
		res.expectNoWrites()
		f := res.Findings[at]
		p.t.Logf("%s: %s %s", f.Code, f.Message, f.Remedy)
		shown += fmt.Sprintln(f.Code, f.Message)
		switch command := advisedCommand.FindStringSubmatch(f.Remedy); {
		case advisedFlag.MatchString(f.Remedy):
			line += " " + advisedFlag.FindString(f.Remedy)
		case command == nil:
			p.t.Fatalf("no way out is named:\n%s", res)
		case command[1] == "kubectl":
			p.Kubectl(command[2])
			return "", shown
		default:
			line = command[2]
			if _, charts, given := strings.Cut(p.line, " --charts "); given {
				line += " --charts " + charts
			}
		}
	}
	p.t.Fatalf("the advice leads nowhere:\n%s", shown)
	return "", ""
}
