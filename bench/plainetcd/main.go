// Command plainetcd is stock etcd, built from the module version that the
// supervisor embeds, for the benchmark to compare with.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
