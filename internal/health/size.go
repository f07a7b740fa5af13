package health

import "github.com/dustin/go-humanize"

// Size writes a number of bytes in the form that every message and table uses, such as "8.0 MB".
func Size(bytes int64) string {
	return humanize.Bytes(uint64(max(0, bytes)))
}
