package grain

// Generic code is compiled in the user's package, where the compiler can inline a
// function of an internal package only if it has done so here. Without these
// instances, which the linker drops, Map takes twice as long for each item.
var _, _, _ = Map[int, int], Pipe[int, int], NewPool[int]
