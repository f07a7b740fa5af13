// Command bench runs the supervisor and plain etcd side by side on loopback, and
// prints a table of medians, spreads and ratios. Run it from the module's root, on
// a quiet machine:
//
//	go run ./bench
//
// The two sides take turns, run by run. Both have mutual TLS with the same kind of
// certificates and etcd's default timers, and are driven by the same client.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// bench is one invocation.
type bench struct {
	root  string
	runs  int
	keep  bool
	sites int
	table table
}

func main() {
	var b bench
	flag.IntVar(&b.runs, "runs", 9, "runs of each measure; joins get at least 20")
	flag.BoolVar(&b.keep, "keep", false, "keep the nodes' logs")
	only := flag.String("only", "", "`pattern` of the measures to run: form, grow, join, wipe, restart, stop, load, watch, info, idle")
	flag.Parse()
	if err := b.run(*only); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(only string) (err error) {
	wanted, err := regexp.Compile(only)
	if err != nil || b.runs < 1 {
		return fmt.Errorf("-only must be a pattern, and -runs at least 1")
	}
	if b.root, err = os.MkdirTemp("", "supervisor-bench-"); err != nil {
		return err
	}
	build := exec.Command("go", "build", "-o", b.root, "./cmd/supervisor", "./bench/plainetcd")
	if build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr; build.Run() != nil {
		return fmt.Errorf("cannot build the two servers; run this from the module's root")
	}
	fmt.Fprintln(os.Stderr, "The nodes' logs are in", b.root)
	fmt.Printf("%d cores of %s, %s\n\n", runtime.NumCPU(), processor(), runtime.Version())
	b.table.begin()
	for _, m := range []struct {
		name string
		run  func()
	}{
		{"form", b.form}, {"grow", b.grow}, {"join", b.join}, {"wipe", b.wipe}, {"restart", b.restart},
		{"stop", b.stop}, {"load", b.load}, {"watch", b.watch}, {"info", b.info}, {"idle", b.idle},
	} {
		if wanted.MatchString(m.name) {
			m.run()
			b.table.flush()
		}
	}
	if b.keep {
		return nil
	}
	return os.RemoveAll(b.root)
}

// inTurns runs a measure on both sides, changing who goes first.
func (b *bench) inTurns(measure func(*site)) {
	for run := range b.runs {
		for i := range 2 {
			s := b.newSite(side((run + i) % 2))
			measure(s)
			s.close()
		}
	}
}

func (b *bench) binary(of side) string {
	return filepath.Join(b.root, map[side]string{ours: "supervisor", plain: "plainetcd"}[of])
}

func processor() string {
	text, _ := os.ReadFile("/proc/cpuinfo")
	_, rest, _ := strings.Cut(string(text), "model name\t: ")
	name, _, _ := strings.Cut(rest, "\n")
	return name
}

// check ends a run that cannot take a measure. Its nodes die with it.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
