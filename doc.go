// Package grain runs work concurrently, within a bound that it finds by itself.
package grain
