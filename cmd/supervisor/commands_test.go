package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// allCommands returns a command and all that are below it.
func allCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, allCommands(child)...)
	}
	return all
}

// describeFlags has a line for each flag that help shows, and one that counts the others.
// Those are the settings, which `server` lists in full.
func describeFlags(cmd *cobra.Command) []string {
	var lines []string
	hidden := 0
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden && cmd.Name() != "server" {
			hidden++
			return
		}
		line := fmt.Sprintf("  --%s %s", flag.Name, flag.Value.Type())
		if flag.Shorthand != "" {
			line += " -" + flag.Shorthand
		}
		if flag.DefValue != "" {
			line += " = " + flag.DefValue
		}
		if flag.Hidden {
			line += " (hidden)"
		}
		lines = append(lines, line)
	})
	slices.Sort(lines)
	if hidden > 0 {
		lines = append(lines, fmt.Sprintf("  and %d hidden settings", hidden))
	}
	return lines
}

// Scripts and unit files name commands and flags, so none may go or change its default.
// After adding one, add its line to testdata/commands.txt.
func TestCommandsAndFlagsAreAsListed(t *testing.T) {
	var lines []string
	for _, cmd := range allCommands(newRoot()) {
		lines = append(lines, cmd.CommandPath())
		lines = append(lines, describeFlags(cmd)...)
	}
	got := strings.Join(lines, "\n") + "\n"
	want, err := os.ReadFile("testdata/commands.txt")
	if err != nil {
		t.Fatal(err)
	}
	if got != string(want) {
		t.Errorf("the commands differ from testdata/commands.txt; they are\n%s", got)
	}
}

func newRoot() *cobra.Command {
	a := &app{console: systemConsole()}
	return a.rootCommand()
}

func TestEveryCommandExplainsItself(t *testing.T) {
	for _, cmd := range allCommands(newRoot()) {
		if cmd.Short == "" || !cmd.HasSubCommands() && (cmd.Long == "" || cmd.Example == "") {
			t.Errorf("%s lacks a summary, a description or an example", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Long + "\n" + cmd.UsageString()) {
			if len(strings.TrimRight(line, "\n")) > helpWidth {
				t.Errorf("%s: this line of help is too long: %s", cmd.CommandPath(), line)
			}
		}
	}
}
