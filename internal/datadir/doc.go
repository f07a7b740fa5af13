// Package datadir owns the node's data directory: its layout, its lock, and the ways in
// which the supervisor writes, moves and deletes files.
//
// # The one durable write
//
// The supervisor writes each of its own small files with [WriteFile]. That writes a
// temporary file in the same folder, syncs it, renames it over the old file, and syncs the
// folder. After a crash or a power cut the file has either its old contents or its new
// ones, and once the call has returned it has the new ones. [Rename] and [MakeDir] give the
// same promise for a move and for a new folder.
//
// [Dir.SetAside] and [Dir.Purge] take several steps, so a crash can leave them half done.
// Calling them again finishes the work.
//
// # The pinned directory
//
// A path can come to lead somewhere else at any moment: a disk is mounted over it, a link
// is changed, a folder is renamed. Checking the path before each write would leave a gap,
// and etcd would not check at all.
//
// So [Dir.Lock] opens the directory once, and from then on the daemon names it by that
// descriptor, as /proc/self/fd/N. This is the directory's pinned name. It leads to the
// locked directory whatever happens to the path, and works wherever a path does.
// [PassTo] makes it work in a child process, and [Readable] turns it back into the path for
// a message. [Lock.Check] tells when the path has come to lead elsewhere.
//
// # Only our own files
//
// People keep files of their own in the data directory. So whatever deletes files here goes
// by the exact names that a supervisor gives, and leaves all others. etcd's data is moved to
// set-aside/ and not deleted. The exceptions are Purge, which an operator asks for, and the
// oldest copies that were set aside automatically.
package datadir
