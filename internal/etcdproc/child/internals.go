package child

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"go.etcd.io/etcd/pkg/v3/wait"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
	"go.etcd.io/raft/v3"
)

// internals are the parts of etcd's server that it does not export and that
// the child cannot do without. Each is safe for concurrent use, and none alters
// replicated state. An etcd release that moves one fails every start, so no test
// can miss it.
type internals struct {
	// transport is redirected to members that have moved.
	transport rafthttp.Transporter
	// raft tells the leader who answers it.
	raft raft.Node
	// waiters holds the proposals in flight; see republish.
	waiters wait.Wait
	// tickedAt is when raft's loop last ticked, and tickLock guards it.
	tickedAt *time.Time
	tickLock *sync.RWMutex
}

func reach(server *etcdserver.EtcdServer) (internals, error) {
	var in internals
	root := reflect.ValueOf(server).Elem()
	err := errors.Join(
		field(&in.transport, root, "r", "transport"),
		field(&in.raft, root, "r", "Node"),
		field(&in.waiters, root, "w"),
		field(&in.tickLock, root, "r", "tickMu"),
		fieldAddress(&in.tickedAt, root, "r", "latestTickTs"))
	return in, err
}

func (in internals) lastTick() time.Time {
	in.tickLock.RLock()
	defer in.tickLock.RUnlock()
	return *in.tickedAt
}

// field copies a field that never changes.
func field[T any](into *T, v reflect.Value, path ...string) error {
	var address *T
	if err := fieldAddress(&address, v, path...); err != nil {
		return err
	}
	*into = *address
	return nil
}

func fieldAddress[T any](into **T, v reflect.Value, path ...string) error {
	for _, name := range path {
		v = v.FieldByName(name)
		if !v.IsValid() {
			return fmt.Errorf("this build's etcd server has no field %v", path)
		}
	}
	if v.Type() != reflect.TypeFor[T]() {
		return fmt.Errorf("field %v of this build's etcd server is a %s", path, v.Type())
	}
	*into = (*T)(unsafe.Pointer(v.UnsafeAddr())) //nolint:gosec // The type was checked above.
	return nil
}
