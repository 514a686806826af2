package loop

import (
	"reflect"
	"testing"
)

func TestAShortCallStaysASmallAllocation(t *testing.T) {
	if size := reflect.TypeFor[outermost]().Size(); size > 512 {
		t.Errorf("an outermost loop has %d bytes", size)
	}
}
