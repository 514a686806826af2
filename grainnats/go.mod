module github.com/grain/grain/grainnats

go 1.26.0

require github.com/grain/grain v0.0.0

replace github.com/grain/grain => ..
