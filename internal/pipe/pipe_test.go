package pipe

import (
	"context"
	"errors"
	"io"
	"reflect"
	"testing"
)

func TestWhichResultsMayHoldAContext(t *testing.T) {
	type tree struct {
		name     string
		children []*tree
	}
	type response struct {
		next *response
		body io.Reader
	}
	for typ, want := range map[reflect.Type]bool{
		reflect.TypeFor[int]():               false,
		reflect.TypeFor[map[string][]byte](): false,
		reflect.TypeOf(tree{"", nil}):        false,
		reflect.TypeOf(&response{nil, nil}):  true,
		reflect.TypeFor[map[any]int]():       true,
		reflect.TypeFor[[2]func()]():         true,
		reflect.TypeFor[chan int]():          true,
	} {
		if got := mayHoldContext(typ, nil); got != want {
			t.Errorf("%v: got %t, want %t", typ, got, want)
		}
	}
}

func TestSourceErrorTellsAllThatHappened(t *testing.T) {
	cause := errors.New("the caller left")
	ended, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	for _, own := range []error{nil, context.Canceled, io.ErrUnexpectedEOF} {
		if err := SourceError(t.Context(), own); !errors.Is(err, own) {
			t.Errorf("under a live context, %v became %v", own, err)
		}
		err := SourceError(ended, own)
		if !errors.Is(err, context.Canceled) || !errors.Is(err, cause) || own != nil && !errors.Is(err, own) {
			t.Errorf("under an ended context, %v became %v", own, err)
		}
	}
}
