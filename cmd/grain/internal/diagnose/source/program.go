package source

// A Program is the source of what was diagnosed, as far as it is at hand. It is
// loaded when it is first asked about. A nil Program knows no source.
type Program struct {
	dir     string
	overlay map[string][]byte
}

// Open returns the source of the module that has the folder dir in it. The
// overlay, which may be nil, has texts that stand in for files, by absolute path.
func Open(dir string, overlay map[string][]byte) *Program {
	return &Program{dir: dir, overlay: overlay}
}
