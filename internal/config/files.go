package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileSize bounds a settings file and a token file.
const MaxFileSize = 1 << 20

// withFiles lays what the process was given over the settings files.
func withFiles(given entries) (entries, error) {
	row, _ := lookup(nameConfig)
	main := given.orDefault(row)
	paths := []string{main.values[0]}
	dropIns, err := os.ReadDir(paths[0] + ".d")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, &Error{paths[0] + ".d", err}
	}
	for _, e := range dropIns {
		if ext := filepath.Ext(e.Name()); (ext == ".yaml" || ext == ".yml") && !strings.HasPrefix(e.Name(), ".") {
			paths = append(paths, filepath.Join(paths[0]+".d", e.Name()))
		}
	}
	all := entries{}
	for i, path := range paths {
		text, err := readText(path)
		if i == 0 && main.rank == fromDefault && errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, &Error{path, err}
		}
		if err := all.addYAML(path, text); err != nil {
			return nil, err
		}
	}
	maps.Copy(all, given)
	return all, nil
}

// readText reads a small text file as editors on any system save one.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	var raw []byte
	if err == nil {
		defer func() { _ = file.Close() }()
		raw, err = io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	}
	if wrapped, ok := errors.AsType[*fs.PathError](err); ok {
		return "", wrapped.Err // The caller names the file.
	}
	if len(raw) > MaxFileSize {
		return "", fmt.Errorf("larger than %d bytes", MaxFileSize)
	}
	return decodeText(raw)
}

func decodeText(raw []byte) (string, error) {
	var fallback transform.Transformer = transform.Nop
	if len(raw) > 1 && raw[1] == 0 {
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	} else if len(raw) > 1 && raw[0] == 0 {
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(fallback), raw)
	if err != nil {
		return "", err
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	// Bytes of some other encoding are harmless in a comment, and refused in a value.
	return strings.ToValidUTF8(string(text), string(utf8.RuneError)), nil
}

func (all entries) addYAML(path, text string) error {
	at := func(line int) string { return path + ":" + strconv.Itoa(line) }
	root, line, err := parseYAML(text)
	if err != nil {
		return &Error{at(line), err}
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(root, 2) {
		where := at(pair[0].Line)
		key, appends := strings.CutSuffix(pair[0].Value, "+")
		row, err := lookup(key)
		if err != nil {
			return &Error{where, err}
		}
		spelling := row.name + pair[0].Value[len(key):]
		values, err := valuesOf(row, pair[1])
		switch {
		case seen[spelling] != 0:
			err = fmt.Errorf("is already set on line %d", seen[spelling])
		case row.name == nameConfig:
			err = errors.New("cannot be set in a settings file")
		case appends && row.shape != list:
			err = errors.New("is not a list, so + cannot append to it")
		}
		if err != nil {
			return &Error{where, fmt.Errorf("%s %w", row.name, err)}
		}
		if seen[spelling] = pair[0].Line; appends {
			values = append(all[row.name].values, values...)
		}
		all[row.name] = entry{values, where, fromFile}
	}
	return nil
}

func valuesOf(row setting, node *yaml.Node) (values []string, err error) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode && row.shape == list {
		items = node.Content
	}
	for _, item := range items {
		if item.Kind == yaml.AliasNode {
			item = item.Alias
		}
		switch {
		case item.Kind != yaml.ScalarNode && row.shape == list:
			return nil, errors.New("takes a list of plain values")
		case item.Kind != yaml.ScalarNode:
			return nil, errors.New("takes a single value; put it in quotes if it begins with [ or {")
		case item.Style&yaml.TaggedStyle != 0 && item.Tag != "!!str" || item.Anchor != "" && item.Value == "":
			return nil, errors.New("begins with ! or &, which YAML does not take as text; put it in quotes")
		case strings.ContainsRune(item.Value, utf8.RuneError):
			return nil, errors.New("is not UTF-8 text; save the file as UTF-8")
		case item.Tag == "!!null" && row.name != nameToken:
		default:
			values = append(values, split(row, item.Value)...)
		}
	}
	return values, nil
}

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
