package flow

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A Grip says how many values of an origin some variables can keep.
type Grip uint8

// The grips.
const (
	None Grip = iota
	Few       // one in each variable or field
	Many      // in a slice, a map or another container
)

// Grips returns what the values can lead to, through fields, containers and closures.
func (g *Graph) Grips(values []ssa.Value) map[*Origin]Grip {
	k := &keeper{g, map[*Origin]Grip{}, map[types.Type]Grip{}}
	for _, v := range values {
		k.value(v, Few)
	}
	return k.origins
}

type keeper struct {
	*Graph
	origins map[*Origin]Grip
	types   map[types.Type]Grip
}

// containers are the standard library's that keep values of any type.
var containers = []string{"sync.Map", "sync.Pool", "sync/atomic.Value", "container/list.List", "container/ring.Ring"}

func (k *keeper) value(v ssa.Value, grip Grip) {
	k.set(k.Of(v), grip)
	k.typ(v.Type(), grip)
}

func (k *keeper) set(set Set, grip Grip) {
	for _, o := range set {
		if k.origins[o] >= grip {
			continue
		}
		k.origins[o] = grip
		switch o.Kind {
		case Cell:
			k.set(o.content.set, grip)
		case Type:
			k.typ(o.typ, grip)
		case Func:
			for _, v := range o.fn.FreeVars {
				k.value(v, grip)
			}
		}
	}
}

func (k *keeper) typ(t types.Type, grip Grip) {
	if t = types.Unalias(t); k.types[t] >= grip {
		return
	}
	k.types[t] = grip
	switch t := t.(type) {
	case *types.Named:
		if slices.Contains(containers, t.String()) {
			k.set(k.outside.set, Many)
		}
		for arg := range t.TypeArgs().Types() {
			k.typ(arg, grip)
		}
		if t.Obj().Pkg() != nil && k.hasSource(t.Obj().Pkg()) {
			k.typ(t.Underlying(), grip)
		}
	case *types.Pointer:
		k.typ(t.Elem(), grip)
	case *types.Struct:
		for field := range t.Fields() {
			if cell := k.Graph.origins[field.Origin()]; cell != nil {
				k.set(Set{cell}, grip)
			}
			k.typ(field.Type(), grip)
		}
	case *types.Map:
		k.element(t.Key())
		k.element(t.Elem())
	case *types.Slice:
		k.element(t.Elem())
	case *types.Array:
		k.element(t.Elem())
	}
}

func (k *keeper) element(t types.Type) {
	if !isAny(t) { // every call of fmt.Println has such a slice
		k.set(Set{k.elements(t)}, Many)
	}
	k.typ(t, Many)
}
