// Package grainnats is a durable work queue on NATS JetStream.
//
// Delivery is at least once. An accepted item is never lost, but it may run again
// after a crash or a lost connection, so tasks must be safe to repeat.
//
// [Embed] runs a server inside the process, which is all that one machine
// needs. To spread the work over several, pass [Open] a connection to a NATS
// server or cluster instead. The rest of the code stays the same.
package grainnats
