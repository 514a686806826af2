//go:build !unix

package capture

// shareTerminal does nothing: any process of a Windows console may use it.
func shareTerminal(int) (done func()) { return func() {} }
