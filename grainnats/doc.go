// Package grainnats is a durable work queue on NATS JetStream.
//
// Delivery is at least once: an item that was accepted is never lost, but
// after a crash or a lost connection it may run again, so tasks must be safe
// to repeat.
//
// [Embed] runs a server inside the process, which is all that one machine
// needs. To spread the work over several, pass [Open] a connection to a NATS
// server or cluster instead. The rest of the code stays the same.
package grainnats
