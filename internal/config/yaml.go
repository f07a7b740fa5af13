package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	tabIndent = regexp.MustCompile(`^ *\t\s*[^\s#]`)
	// lineStart is what comes before a value: indentation, and a key or a dash.
	lineStart = regexp.MustCompile(`^\pZ*(?:[\w+-]+\pZ*:|-)?\pZ*`)
	// oddSpace matches a no-break space and its kin, as copied from a web page.
	oddSpace   = regexp.MustCompile(`\pZ`)
	tightColon = regexp.MustCompile(`^[\w+-]+:\S`)

	errLineForm = errors.New("each line must have the form `name: value`, with a space after the colon")
)

// parseYAML returns the top level's keys and values, in turn, or a line and
// what is wrong there. It never quotes the file, which may hold the token.
func parseYAML(text string) (pairs []*yaml.Node, line int, err error) {
	lines := strings.Split(text, "\n")
	for i, l := range lines {
		start := lineStart.FindString(l)
		l = oddSpace.ReplaceAllString(start, " ") + l[len(start):]
		if lines[i] = l; tabIndent.MatchString(l) {
			return nil, i + 1, errors.New("this line is indented with a tab; YAML takes spaces only")
		}
		if rest := strings.TrimLeft(l, " \t"); rest == "" || rest[0] == '#' {
			lines[i] = rest
		}
	}
	decoder := yaml.NewDecoder(strings.NewReader(strings.Join(lines, "\n")))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return pairs, 0, nil
		} else if err != nil {
			line, message := 1, err.Error()
			if m := yamlError.FindStringSubmatch(message); m != nil {
				line, _ = strconv.Atoi(m[1])
				message = message[len(m[0]):]
			}
			// YAML takes such a line for text, and stumbles only over the next.
			if i := slices.IndexFunc(lines, tightColon.MatchString); i >= 0 && i < line {
				return nil, i + 1, errLineForm
			}
			if strings.Contains(message, "unknown anchor") {
				message = "a value begins with *; put it in quotes"
				line = 1 + slices.IndexFunc(lines, func(l string) bool { return strings.Contains(l, " *") })
			}
			return nil, max(line, 1), fmt.Errorf("not valid YAML: %s", message)
		}
		switch root := document.Content[0]; {
		case root.Kind == yaml.MappingNode:
			pairs = append(pairs, root.Content...)
		case root.Tag != "!!null":
			return nil, root.Line, errLineForm
		}
	}
}
