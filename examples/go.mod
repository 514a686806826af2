module github.com/grain/grain/examples

go 1.26.0

require (
	github.com/grain/grain v0.0.0
	golang.org/x/net v0.64.0
	golang.org/x/sync v0.25.0
)

replace github.com/grain/grain => ../
