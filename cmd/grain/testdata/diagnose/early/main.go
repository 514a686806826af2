package main

import _ "user.test/early/boom"

func main() {}
