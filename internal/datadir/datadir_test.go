package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func names(path string) (list []string) {
	entries, _ := os.ReadDir(path)
	for _, e := range entries {
		list = append(list, e.Name())
	}
	return list
}

func TestUnchangedFileIsNotRewritten(t *testing.T) {
	path := Dir(t.TempDir()).TLS("x")
	var stats []os.FileInfo
	for _, text := range []string{"one", "one", "two"} {
		check(t, WriteFile(path, []byte(text), 0o600))
		stat, err := os.Stat(path)
		check(t, err)
		stats = append(stats, stat)
	}
	if !os.SameFile(stats[0], stats[1]) || os.SameFile(stats[1], stats[2]) || len(names(filepath.Dir(path))) != 1 {
		t.Fatal("a file was rewritten needlessly, written in place, or left a temporary")
	}
}

func TestSetAsideKeepsThreeAutomaticCopiesAndAllOthers(t *testing.T) {
	d := Dir(t.TempDir())
	at := func(second int, rest string) string { return fmt.Sprintf("20300101T00000%d.000Z-%s", second, rest) }
	// The last is made by a clock that has gone backwards.
	for _, name := range []string{
		at(1, "operator-rejoin"), at(1, "auto-x.keep"),
		at(2, "auto-x"), at(3, "auto-x"), at(4, "auto-x"), at(5, "auto-x"), at(0, "auto-x"),
	} {
		check(t, WriteFile(filepath.Join(d.Etcd(), "db"), []byte(name), 0o600))
		check(t, d.SetAside(name, false))
		check(t, d.SetAside(name, false))
	}
	want := []string{at(0, "auto-x"), at(1, "auto-x.keep"), at(1, "operator-rejoin"), at(4, "auto-x"), at(5, "auto-x")}
	if got := names(d.SetAsideRoot()); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	text, _ := os.ReadFile(filepath.Join(d.SetAsideRoot(), at(4, "auto-x"), "etcd", "db"))
	if string(text) != at(4, "auto-x") || exists(d.Etcd()) {
		t.Fatalf("the copy holds %q", text)
	}
}

func TestEmptyFoldersAreNoTraceOfACluster(t *testing.T) {
	d := Dir(t.TempDir())
	check(t, MakeDir(d.TLS("")))
	if d.WasUsed() {
		t.Fatal("an empty tls/ counts as used")
	}
	check(t, os.WriteFile(d.State(), nil, 0o600))
	if !d.WasUsed() {
		t.Fatal("an empty state.json counts as a fresh start")
	}
}
