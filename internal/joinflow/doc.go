// Package joinflow answers one question, over and over: what must this node do to be a
// voter?
//
// # One step
//
// Runner.Step observes, decides, saves and acts, in that order. [Decide] is a pure
// function of the node's [State] and one [Observation]. A new State is on disk before the
// step's act begins, and every act is safe to repeat. So a restart after a crash and a
// retry after a failure take the same path.
//
// # Stages
//
// A node is in exactly one [Stage]. Each has its decisions in the file decide_STAGE.go;
// Cloned shares decide_moved.go.
//
//	From         When                                                   To
//	-----------  -----------------------------------------------------  -----------------
//	Discovering  a member hands over the CAs                            Joining
//	Discovering  it may found, and no cluster has called                Founding
//	Founding     its etcd serves                                        Member (voter)
//	Founding     a cluster calls before the first commit                Discovering
//	Joining      the leader lists it, and its empty WAL exists          Member (learner)
//	Member       the leader has promoted it                             Member (voter)
//	Member       the process starts at another address                  Moved
//	Moved        the cluster has no quorum without its vote             Member
//	Moved        only node-ip changed, and no original is running       Member
//	listed (1)   its identity is in use at another address              Cloned
//	listed       a quorum says that it is evicted or has retired (2)    Joining, new ID
//	listed       a quorum says that it is removed, or has left          Removed
//	listed       a recovery has replaced its cluster                    Superseded
//	Superseded   the loss of its writes is accepted, or it is forced    Joining, new ID (3)
//	Superseded   `leave`                                                Removed
//	Discovering  `leave`                                                Removed
//	Cloned       `leave`                                                Removed
//	Cloned       the process restarts                                   what it was before
//	Removed      `rejoin`                                               Joining, new ID (3)
//	most         `rejoin --force`                                       Joining, new ID (3)
//	any          `snapshot restore` or `force-quorum` on this node      Restoring
//	Restoring    the new data is in place                               Member (learner)
//
// (1) Joining, Member or Moved: the stages with a member ID that the leader may list.
//
// (2) A member retires its own ID when its data is damaged, when it has moved beside a
// quorum, and on `rejoin`.
//
// (3) Or Discovering, if the node lacks the CAs of the cluster that it is to join.
//
// Others see a coarser value, the cluster.Phase: Moved, Cloned and Superseded keep the
// phase that the node had, and Restoring shows as joining.
//
// # A join
//
//  1. Discovering proves the token to its servers until one hands over the CAs (seekCAs).
//     It draws a member ID, and saves it as Joining.
//  2. Joining asks the leader to admit that ID. Package leader checks the network and adds
//     a learner. Asking again, after a crash or a lost reply, finds the same entry.
//  3. Joining creates an empty WAL for the ID, and becomes a Member.
//  4. Member starts etcd (decideStopped). Once etcd has caught up, it asks to be promoted
//     (decideInQuorum), and saves that it is a voter when its own etcd says so.
//
// A request travels like this: ask gives ActAsk, and the Runner calls Peers.Ask. The daemon
// hands that to this node's own leader.Runner, whose Submit passes it on until it reaches
// the leader. The answer is Observation.Answer in the next step.
//
// # After an eviction
//
// Nobody tells an evicted node. It asks the leader about its member ID (OpStanding) when it
// sees a quorum that it is not part of:
//
//   - decideCutOff asks if its etcd runs, and gets no quorum.
//   - doubtData asks if its etcd has stopped because the others turned it away.
//
// If the answer is "evicted", applyRemoval leads to rejoinAfterEviction: the node saves a
// new member ID as Joining, sets its data aside, and goes on at step 2 of a join.
//
// # Guarantees
//
// This package alone writes state.json, starts or stops etcd, and moves etcd's directory.
//
//   - Data is set aside only after a quorum of the node's own cluster has said that the
//     node's member ID is not listed (applyRemoval), or on an operator's word: --force, or
//     a recovery whose accepted loss covers all of that data.
//   - A node that has ever had a cluster's CAs or data never founds one. A claim is not
//     saved: it stops a founding in this process, and is sent again to the next.
//   - A member ID is never run without the log that it has written.
//   - A member restarts from its own disk without a write or another node.
package joinflow
