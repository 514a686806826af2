package capture

import "testing"

func TestAssemblyThatLosesTheFramePointer(t *testing.T) {
	for assembly, want := range map[string]bool{
		"\nTEXT ·f(SB), NOSPLIT, $0-34\n\tXORL BP, BP\n\tRET\n":                          true,
		"\nTEXT ·f(SB), NOSPLIT, $8-34\n\tXORL BP, BP\n\tRET\n":                          false,
		"\nTEXT ·f(SB), NOSPLIT, $0\n\tMOVQ BP, AX\n\nTEXT ·g(SB), $16\n\tMOVQ $0, BP\n": false,
	} {
		if losesFrame(assembly) != want {
			t.Errorf("%q: want %t", assembly, want)
		}
	}
}
