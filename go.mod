module github.com/grain/grain

go 1.26
