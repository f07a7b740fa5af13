package datadir

// This file reads what the system is set up to mount. mounts.go reads what is mounted.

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
	// file is the fstab or unit file that has the entry.
	file string
	// optional means that the system does not mount it by itself. An entry with
	// nofail is not optional: that is just how a disk that comes late is written.
	optional bool
}

// fstabEscapes are how fstab writes white space inside a field.
var fstabEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\134`, `\`)

// fstabEntries returns fstab's entries by their mount points, with links resolved.
func (plan mountPlan) fstabEntries(mounts []*mountinfo.Info) map[string]plannedMount {
	entries := map[string]plannedMount{}
	text, _ := os.ReadFile(plan.fstab)
	for line := range strings.Lines(string(text)) {
		// The fields are the source, the mount point, the type and the options.
		fields := strings.Fields(line)
		if len(fields) < 2 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		source := filepath.Clean(fields[0])
		mountPoint := filepath.Clean(fields[1])
		// Swap has no mount point, and says "none" there.
		if !filepath.IsAbs(mountPoint) || source == mountPoint {
			continue
		}
		var options []string
		if len(fields) > 3 {
			options = strings.Split(fields[3], ",")
		}
		folder := withoutLinks(fstabEscapes.Replace(mountPoint), mounts)
		entries[folder] = plannedMount{file: plan.fstab, optional: slices.Contains(options, "noauto")}
	}
	return entries
}

// withoutLinks follows the links to a mount point. filepath.EvalSymlinks would also look at
// the mount point itself, and hang if that is another program's dead network share.
func withoutLinks(folder string, mounts []*mountinfo.Info) string {
	const maxLinks = 40 // As in the kernel.
	for range maxLinks {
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
	for _, unitFolder := range plan.unitFolders {
		file := filepath.Join(unitFolder, name)
		// A masked unit is a link to /dev/null.
		info, err := os.Stat(file)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if filepath.Clean(unitSource(file)) == folder {
			return plannedMount{}, false // It binds the folder onto itself.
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
	for _, unitFolder := range plan.unitFolders {
		entries, _ := os.ReadDir(unitFolder)
		for _, entry := range entries {
			kind := filepath.Ext(entry.Name())
			listsDependencies := kind == ".wants" || kind == ".requires"
			if listsDependencies && exists(filepath.Join(unitFolder, entry.Name(), name)) {
				return true
			}
		}
	}
	return false
}
