package sim

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
)

var rewrite = flag.Bool("rewrite", false, "write what happens into the stories; read the difference before keeping it")

// TestStories plays each file in testdata. A line that begins with ">" is an
// event, and the lines after it are all that the nodes do until they are at rest.
// After ">>" they are left out.
func TestStories(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no stories")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := perform(t, string(want))
			if *rewrite {
				err = os.WriteFile(path, []byte(got), 0o600)
			} else if got != string(want) {
				t.Fatalf("the story now goes:\n%s", got)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

func perform(t *testing.T, script string) string {
	w := newWorld(1, true)
	w.define(3, false)
	var out strings.Builder
	for line := range strings.Lines(script) {
		if line[0] != '>' && line[0] != '#' && line != "\n" {
			continue
		}
		if out.WriteString(line); line[0] != '>' {
			continue
		}
		w.story = nil
		for event := range strings.SplitSeq(strings.TrimLeft(line, ">"), ",") {
			words := strings.Fields(event)
			for _, name := range words[1:] {
				w.enact(t, words[0], name)
			}
		}
		for range 12 {
			w.round()
		}
		if w.over() {
			t.Fatal(w.violation, w.exemption)
		}
		if !strings.HasPrefix(line, ">>") {
			out.WriteString(strings.Join(w.story, "\n") + "\n")
		}
	}
	return out.String()
}

func (w *world) enact(t *testing.T, verb, name string) {
	i := slices.IndexFunc(w.machines, func(m *machine) bool { return m.name == name })
	if i < 0 {
		i = len(w.machines)
		w.add(name).settings = w.machines[1].settings
	}
	switch m := w.machines[i]; verb {
	case "start":
		w.start(m)
	case "crash":
		w.crash(m)
	case "wipe":
		w.wipe(m)
	case "move":
		w.move(m)
	case "copy":
		w.start(w.clone(m))
	case "corrupt":
		m.disk.data.corrupt = true
	case "remove":
		w.remove(w.machines[0], m)
	case "replay":
		w.deliverLate(w.machines[0], m.farewell)
	case "leave", "rejoin":
		w.command(m, joinflow.Intent(verb))
	case "force-quorum", "restore":
		w.recoverOn(m, verb == "restore")
	case "write":
		w.write()
	case "overrule":
		w.overrule(m)
	case "await":
		for range 20 {
			w.round()
		}
	default:
		t.Fatalf("unknown event %q", verb)
	}
}
