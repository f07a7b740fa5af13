package cluster

// FilesVerdict is the result of a check of the database and the WAL.
type FilesVerdict string

// The verdicts.
const (
	FilesSound   FilesVerdict = "sound"
	FilesDamaged FilesVerdict = "damaged"
	// FilesUnchecked means that the check did not get to its end.
	FilesUnchecked FilesVerdict = "unchecked"
)

// Examination is what a check of etcd's files has shown.
type Examination struct {
	Verdict FilesVerdict
	// Detail is the damage that was found, or what stopped the check.
	Detail string
}

// Data describes the etcd directory while etcd is not running.
type Data struct {
	// Present means that the directory holds any file at all.
	Present bool
	// ClusterID and MemberID come from the WAL, and are zero without a readable one.
	ClusterID, MemberID ID
	// Committed means that the log holds a committed entry, or may.
	Committed bool
	// Damage is why the WAL could not be read.
	Damage string
	// DBSize is the least that the database can count towards a quota.
	DBSize int64
}
