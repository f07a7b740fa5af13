package datadir

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	"github.com/moby/sys/mountinfo"
)

// mountPlan is where a system says what it is going to mount.
type mountPlan struct {
	fstab string
	// unitFolders hold systemd's mount units. The vendor's folder is left out,
	// since its units are there whether or not the machine uses them.
	unitFolders []string
}

var systemPlan = mountPlan{
	fstab:       "/etc/fstab",
	unitFolders: []string{"/etc/systemd/system", "/run/systemd/system"},
}

// plannedMount is one entry of the plan. One that binds a folder onto itself, to
// change its options, brings no disk and is left out.
type plannedMount struct {
	// file is where the entry stands.
	file string
	// optional means that the system does not mount it by itself. An entry with
	// nofail is not optional: that is just how a disk that comes late is written.
	optional bool
}

// fstabEscapes are how fstab writes white space inside a field.
var fstabEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\134`, `\`)

// fstabEntries returns fstab's entries by their mount points, without links.
func (plan mountPlan) fstabEntries(mounts []*mountinfo.Info) map[string]plannedMount {
	entries := map[string]plannedMount{}
	text, _ := os.ReadFile(plan.fstab)
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) < 2 || strings.HasPrefix(fields[0], "#") || !filepath.IsAbs(fields[1]) {
			continue
		}
		if filepath.Clean(fields[0]) == filepath.Clean(fields[1]) {
			continue
		}
		var options []string
		if len(fields) > 3 {
			options = strings.Split(fields[3], ",")
		}
		folder := withoutLinks(filepath.Clean(fstabEscapes.Replace(fields[1])), mounts)
		entries[folder] = plannedMount{file: plan.fstab, optional: slices.Contains(options, "noauto")}
	}
	return entries
}

// withoutLinks follows the links to a mount point. It does not look at one that is
// mounted, which may be another program's dead network share.
func withoutLinks(folder string, mounts []*mountinfo.Info) string {
	const mostLinks = 40 // As in the kernel.
	for range mostLinks {
		parent, err := filepath.EvalSymlinks(filepath.Dir(folder))
		if err != nil {
			return folder
		}
		folder = filepath.Join(parent, filepath.Base(folder))
		if hasOwnMount(mounts, folder) {
			return folder
		}
		target, err := os.Readlink(folder)
		if err != nil {
			return folder
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(parent, target)
		}
		folder = filepath.Clean(target)
	}
	return folder
}

// unitFor returns the mount unit for a folder, if there is one.
func (plan mountPlan) unitFor(folder string) (_ plannedMount, found bool) {
	name := unit.UnitNamePathEscape(folder) + ".mount"
	for _, units := range plan.unitFolders {
		file := filepath.Join(units, name)
		// A masked unit is a link to /dev/null.
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if filepath.Clean(unitSource(file)) == folder {
			return plannedMount{}, false
		}
		return plannedMount{file: file, optional: !plan.isEnabled(name)}, true
	}
	return plannedMount{}, false
}

// unitSource returns what a mount unit mounts.
func unitSource(path string) string {
	text, _ := os.ReadFile(path)
	options, _ := unit.DeserializeOptions(strings.NewReader(string(text)))
	for _, option := range options {
		if option.Section == "Mount" && option.Name == "What" {
			return option.Value
		}
	}
	return ""
}

// isEnabled reports whether another unit, such as local-fs.target, asks for this one.
func (plan mountPlan) isEnabled(name string) bool {
	for _, units := range plan.unitFolders {
		entries, _ := os.ReadDir(units)
		for _, entry := range entries {
			kind := filepath.Ext(entry.Name())
			if (kind == ".wants" || kind == ".requires") && exists(filepath.Join(units, entry.Name(), name)) {
				return true
			}
		}
	}
	return false
}
