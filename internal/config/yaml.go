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
	// yamlErrorPrefix is how the YAML library begins its errors.
	yamlErrorPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	tabIndent       = regexp.MustCompile(`^ *\t\s*[^\s#]`)
	// beforeValue matches the indentation of a line, and its key or its dash.
	beforeValue = regexp.MustCompile(`^\pZ*(?:[\w+-]+\pZ*:|-)?\pZ*`)
	// anySpace also matches the no-break spaces in text that was copied from a web page.
	anySpace = regexp.MustCompile(`\pZ`)
	// noSpaceAfterColon matches a line such as "port:9345".
	noSpaceAfterColon = regexp.MustCompile(`^[\w+-]+:\S`)

	errLineForm  = errors.New("each line must have the form `name: value`, with a space after the colon")
	errTabIndent = errors.New("this line is indented with a tab; YAML takes spaces only")
)

// syntaxFault says on which line a file stops being YAML. It never quotes the file, which
// may hold the token.
type syntaxFault struct {
	line int
	err  error
}

// parseYAML returns the keys and values at the top level of a file: a key, its value, the
// next key, and so on. The documents in one file count as one.
func parseYAML(text string) ([]*yaml.Node, *syntaxFault) {
	lines, invalid := cleanLines(text)
	if invalid != nil {
		return nil, invalid
	}
	var pairs []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(strings.Join(lines, "\n")))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return pairs, nil
		}
		if err != nil {
			return nil, explainYAMLError(err, lines)
		}
		root := document.Content[0]
		if root.Kind == yaml.MappingNode {
			pairs = append(pairs, root.Content...)
		} else if root.Tag != "!!null" {
			return nil, &syntaxFault{line: root.Line, err: errLineForm}
		}
	}
}

// cleanLines removes the invisible differences that YAML would refuse: unusual spaces
// before a value, and tabs before a comment or on an empty line. Values stay as they are.
func cleanLines(text string) ([]string, *syntaxFault) {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		start := beforeValue.FindString(line)
		line = anySpace.ReplaceAllString(start, " ") + line[len(start):]
		if tabIndent.MatchString(line) {
			return nil, &syntaxFault{line: i + 1, err: errTabIndent}
		}
		content := strings.TrimLeft(line, " \t")
		if content == "" || content[0] == '#' {
			line = content
		}
		lines[i] = line
	}
	return lines, nil
}

// explainYAMLError finds the line that is at fault, which is not always the one that the
// library names.
func explainYAMLError(err error, lines []string) *syntaxFault {
	line := 1
	message := err.Error()
	if prefix := yamlErrorPrefix.FindStringSubmatch(message); prefix != nil {
		line, _ = strconv.Atoi(prefix[1])
		message = message[len(prefix[0]):]
	}
	// YAML takes a line without that space for plain text, and fails only on the next one.
	if i := slices.IndexFunc(lines, noSpaceAfterColon.MatchString); i >= 0 && i < line {
		return &syntaxFault{line: i + 1, err: errLineForm}
	}
	// Here the library names no line, and quotes the value, which may be the token.
	if strings.Contains(message, "unknown anchor") {
		message = "a value begins with *; put it in quotes"
		line = 1 + slices.IndexFunc(lines, func(text string) bool { return strings.Contains(text, " *") })
	}
	return &syntaxFault{line: max(line, 1), err: fmt.Errorf("not valid YAML: %s", message)}
}
