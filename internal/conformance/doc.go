// Package conformance holds the promises of package grain as one suite of
// tests over every form. It uses the public API only, so it says what any
// implementation must do and nothing of how this one does it.
//
// A test names the forms that it covers by their traits (see forms_test.go), so
// a new form is held to every promise by adding one row there. Most tests run
// in a testing/synctest bubble, where a hang is a failure and times are exact.
package conformance
