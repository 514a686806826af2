package boom

func init() { panic("too early") }
