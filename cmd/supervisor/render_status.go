package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

type colour string

const (
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

// paint colours text for standard output, if that is a terminal.
func paint(c colour, text string) string {
	if !term.IsTerminal(int(os.Stdout.Fd())) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// printable keeps text from another machine from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellQuote(text string) string {
	if shellSafe.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func printTable(rows [][]string) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = cmp.Or(printable(row[i]), "-")
		}
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush()
}

// printMembers prints the one table of members. Without live, nobody has tried
// to reach them.
func printMembers(members []api.MemberInfo, leader string, live bool) {
	rows := [][]string{{"NAME", "ID", "ROLE", "PEER", "REACHABLE", "LAG", "DB SIZE", "VERSION"}}
	for _, m := range slices.SortedFunc(slices.Values(members), func(a, b api.MemberInfo) int { return cmp.Compare(a.Name, b.Name) }) {
		role, reachable, lag, size := "voter", "", "", ""
		if m.IsLearner {
			role = "learner"
		} else if m.Name == leader {
			role = "leader"
		}
		if m.Reachable {
			reachable = "yes"
		} else if live {
			reachable = "NO"
		}
		if m.Lag != nil {
			lag = strconv.FormatUint(*m.Lag, 10)
		}
		if m.DBSize > 0 {
			size = health.Size(m.DBSize)
		}
		rows = append(rows, []string{m.Name, m.HexID.String(), role, cluster.HostPort(strings.Join(m.PeerURLs, "")), reachable, lag, size, m.Version})
	}
	printTable(rows)
}

func printLastKnown(last *api.LastKnown, live bool) {
	if last == nil || len(last.Members) == 0 {
		return
	}
	when := ""
	if !last.ObservedAt.IsZero() {
		when = " at " + last.ObservedAt.Local().Format(time.DateTime)
	}
	fmt.Printf("Members as last known%s; this list is not confirmed:\n", when)
	printMembers(last.Members, "", live)
}

func printProblems(problems []problem.Problem) {
	for _, p := range problems {
		c, since := yellow, ""
		if p.Severity == problem.Critical {
			c = red
		}
		if !p.Since.IsZero() {
			since = ", for " + max(0, time.Since(p.Since)).Truncate(time.Second).String()
		}
		fmt.Printf("\n%s (%s%s): %s\n", paint(c, printable(string(p.Reason))), p.Severity, since, printable(p.Message))
		printDetails(os.Stdout, p)
	}
}

func printDetails(w io.Writer, p problem.Problem) {
	if p.Cause != "" && !strings.Contains(p.Message, p.Cause) {
		_, _ = fmt.Fprintln(w, "  cause:", printable(p.Cause))
	}
	if p.Hint != "" {
		_, _ = fmt.Fprintln(w, "  hint: ", printable(p.Hint))
	}
}
