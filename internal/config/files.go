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

const (
	// MaxFileSize bounds a settings file and a token file, and the text of one setting.
	MaxFileSize = 1 << 20
	// MaxListLength bounds a list. YAML's aliases can make a small file into a huge one.
	MaxListLength = 1000
)

var errTooLong = fmt.Errorf("is longer than the limit of %d values and %d bytes", MaxListLength, MaxFileSize)

// underlayFiles reads the settings files, and lays what the process was given over them.
func (r *reading) underlayFiles() {
	given := r.entries
	r.entries = entries{}
	row, _ := lookup(nameConfig)
	main := given.orDefault(row)
	path := main.values[0]
	if _, err := os.Stat(path); main.rank != fromDefault || !errors.Is(err, fs.ErrNotExist) {
		r.addFile(path)
	}
	r.addDropIns(path + ".d")
	maps.Copy(r.entries, given)
}

// setAsideName matches the files that people, editors and package managers keep
// beside a drop-in on purpose.
var setAsideName = regexp.MustCompile(`(?i)^[.#]|~$|^readme|\.(bak|old|orig|save|off|disabled|example|sample|dpkg-\w+|rpm\w+)$`)

func (r *reading) addDropIns(folder string) {
	files, err := os.ReadDir(folder)
	if !errors.Is(err, fs.ErrNotExist) {
		r.faults.add(folder, err)
	}
	for _, file := range files {
		path := filepath.Join(folder, file.Name())
		switch ending := strings.ToLower(filepath.Ext(path)); {
		case strings.HasPrefix(file.Name(), "."):
		case ending == ".yaml" || ending == ".yml":
			r.addFile(path)
		case !setAsideName.MatchString(file.Name()):
			r.ignored = append(r.ignored, "the file "+path+" is not read, since its name does not end in .yaml")
		}
	}
}

func (r *reading) addFile(path string) {
	text, err := readText(path)
	if err != nil {
		r.faults.add(path, err)
		return
	}
	r.files++
	r.addYAML(path, text)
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

func (r *reading) addYAML(path, text string) {
	at := func(line int) string { return path + ":" + strconv.Itoa(line) }
	root, line, err := parseYAML(text)
	r.faults.add(at(line), err)
	seen := map[string]int{}
	for pair := range slices.Chunk(root, 2) {
		if r.faults.full() {
			return
		}
		where := at(pair[0].Line)
		r.faults.add(where, r.addPair(pair[0], pair[1], where, seen))
	}
}

// addPair takes one key and its value. seen has the line of each earlier key in the file.
func (r *reading) addPair(key, value *yaml.Node, where string, seen map[string]int) error {
	name, appends := strings.CutSuffix(key.Value, "+")
	row, err := lookup(name)
	if err != nil {
		return err
	}
	spelling := row.name + key.Value[len(name):]
	switch {
	case seen[spelling] != 0:
		return fmt.Errorf("%s is already set on line %d", row.name, seen[spelling])
	case row.name == nameConfig:
		return fmt.Errorf("%s cannot be set in a settings file", row.name)
	case appends && row.shape != list:
		return fmt.Errorf("%s is not a list, so + cannot append to it", row.name)
	}
	seen[spelling] = key.Line

	values, err := valuesOf(row, value)
	if appends {
		values = append(r.entries[row.name].values, values...)
	}
	if len(values) > MaxListLength {
		err = errTooLong
	}
	if err != nil {
		return fmt.Errorf("%s %w", row.name, err)
	}
	r.entries[row.name] = entry{values: values, where: where, rank: fromFile, file: r.files}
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
	var parts, size int
	for _, item := range items {
		if item.Kind == yaml.AliasNode {
			item = item.Alias
		}
		parts += 1 + strings.Count(item.Value, ",")
		size += len(item.Value)
		switch {
		case row.shape == list && (parts > MaxListLength || size > MaxFileSize):
			return nil, errTooLong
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
