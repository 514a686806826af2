package source

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source/flow"
)

// A Fix is a mechanical remedy.
type Fix struct {
	Message string
	Code    string // the gist of it, as Go
	Edits   []Edit // none if they would be to a dependency
}

// An Edit replaces the bytes from Start to End of a file.
type Edit struct {
	File       string
	Start, End int
	Text       string
}

// A draft collects the edits of a Fix. It is spoilt by one that cannot be made.
type draft struct {
	*world
	edits  []Edit
	spoilt bool
}

func (d *draft) fix(code, format string, args ...any) *Fix {
	if d.spoilt || len(d.edits) == 0 {
		return nil
	}
	if slices.ContainsFunc(d.edits, func(e Edit) bool { return !d.files[e.File].users }) {
		d.edits = nil
	}
	return &Fix{fmt.Sprintf(format, args...), code, d.edits}
}

func (d *draft) replace(from, to token.Pos, text string) {
	file := d.positions.File(from)
	d.edits = append(d.edits, Edit{file.Name(), file.Offset(from), file.Offset(to), text})
}

// margin returns the start of a position's line, and the blanks from there to the
// position. It spoils the draft if there is anything else.
func (d *draft) margin(pos token.Pos) (start token.Pos, blanks string) {
	file := d.positions.File(pos)
	start = file.LineStart(d.lineAt(pos).Line)
	blanks = string(d.program.read(file.Name())[file.Offset(start):file.Offset(pos)])
	d.spoilt = d.spoilt || strings.TrimSpace(blanks) != ""
	return start, blanks
}

// nextLine returns the start of the line after a statement, which may have only a comment after it.
func (d *draft) nextLine(stmt ast.Node) token.Pos {
	file := d.positions.File(stmt.End())
	rest, _, found := bytes.Cut(d.program.read(file.Name())[file.Offset(stmt.End()):], []byte("\n"))
	if tail := bytes.TrimSpace(rest); !found || len(tail) > 0 && !bytes.HasPrefix(tail, []byte("//")) {
		d.spoilt = true
		return stmt.End()
	}
	return stmt.End() + token.Pos(len(rest)+1)
}

func (d *draft) before(pos token.Pos, indent, statement string) {
	start, blanks := d.margin(pos)
	d.replace(start, start, blanks+indent+statement+"\n")
}

func (d *draft) after(stmt ast.Node, statement string) {
	_, blanks := d.margin(stmt.Pos())
	end := d.nextLine(stmt)
	d.replace(end, end, blanks+statement+"\n")
}

func (d *draft) remove(stmt ast.Node) {
	start, _ := d.margin(stmt.Pos())
	d.replace(start, d.nextLine(stmt), "")
}

// statement returns the statement of a block that has a position in it, and the one after that.
func (w *world) statement(pos token.Pos) (stmt, next ast.Stmt) {
	path := w.enclosing(pos)
	for i, n := range path {
		var list []ast.Stmt
		switch n := n.(type) {
		case *ast.BlockStmt:
			list = n.List
		case *ast.CaseClause:
			list = n.Body
		case *ast.CommClause:
			list = n.Body
		}
		if at := slices.IndexFunc(list, func(s ast.Stmt) bool { return i > 0 && s == path[i-1] }); at >= 0 {
			if at+1 < len(list) {
				next = list[at+1]
			}
			return list[at], next
		}
	}
	return nil, nil
}

func (w *world) releaseFix(c *claim) *Fix {
	stmt, next := w.statement(c.at.Pos())
	if stmt == nil {
		return nil
	}
	d := &draft{world: w}
	if c.resource == Lock || c.resource == Slot {
		if call, ok := c.at.(*ssa.Call); ok && !slices.Contains(lockCalls, flow.Name(call)) {
			return nil // the name of the lock is another function's
		}
		if fix := w.deferFix(c.releases, stmt, c.release); fix != nil && len(c.defers) == 0 && !flow.Repeats(c.at) {
			return fix
		}
		d.releaseAtExits(c)
		return d.fix(c.release, "Add %s to the paths that lack it", c.release)
	}

	assign := w.assignment(c.at)
	if assign != stmt || strings.Contains(c.release, "…") {
		return nil
	}
	stops := c.resource == Cancel || c.resource == Iterator // the last result is then the function to call, and no error
	if c.name == "" {
		name, _, _ := strings.Cut(strings.Replace(c.release, "(", ".", 1), ".")
		blank := assign.Lhs[0]
		if stops {
			blank = assign.Lhs[len(assign.Lhs)-1]
		}
		d.spoilt = assign.Tok != token.DEFINE || strings.HasSuffix(c.release, "Rollback()")
		d.replace(blank.Pos(), blank.End(), name)
	}
	if test, ok := next.(*ast.IfStmt); ok && !stops && strings.HasPrefix(types.ExprString(test.Cond), types.ExprString(assign.Lhs[len(assign.Lhs)-1])+" != nil") {
		if _, more := ast.Unparen(test.Cond).(*ast.BinaryExpr).X.(*ast.BinaryExpr); more { // as in "err != nil || !valid"
			_, blanks := d.margin(stmt.Pos())
			d.after(stmt, fmt.Sprintf("if %s == nil {\n%s\tdefer %s\n%[2]s}", types.ExprString(assign.Lhs[len(assign.Lhs)-1]), blanks, c.release))
			return d.fix("defer "+c.release, "Defer %s once the call has succeeded", c.release)
		}
		stmt = test
	} else if !stops && len(assign.Lhs) > 1 && types.ExprString(assign.Lhs[1]) != "_" {
		return nil // it is not plain where the call has succeeded
	}
	if flow.Repeats(c.at) { // a deferred call would wait for the end of the loop
		d.releaseAtExits(c)
		if body := loopBody(w.enclosing(c.at.Pos())); body != nil && len(c.releases) == 0 {
			d.before(body.Rbrace, "\t", c.release)
		}
		return d.fix(c.release, "Add %s to the paths that lack it", c.release)
	}
	d.after(stmt, "defer "+c.release)
	return d.fix("defer "+c.release, "Defer %s once the call has succeeded", c.release)
}

// releaseAtExits adds a claim's release before each return and jump that lacks it.
func (d *draft) releaseAtExits(c *claim) {
	jumps, body := d.jumps(c), loopBody(d.enclosing(c.at.Pos()))
	for _, jump := range jumps {
		d.before(jump.Pos(), "", c.release)
	}
	for _, ret := range c.exits {
		switch pos := d.pos(ret); {
		case body != nil && pos > body.End(): // by way of a jump, or of the loop's end
		case ret.Pos().IsValid():
			d.before(pos, "", c.release)
		default:
			d.spoilt = d.spoilt || len(c.releases) > 0 // some paths to the end have released it
			d.before(pos, "\t", c.release)
		}
	}
}

// deferFix replaces the statements of a release by one that is deferred after a
// statement, or at the start of the function if that is nil. Each must be the last
// thing that its path does, so that no order changes.
func (w *world) deferFix(releases []ssa.Instruction, after ast.Stmt, release string) *Fix {
	if len(releases) == 0 {
		return nil
	}
	d := &draft{world: w}
	for _, r := range releases {
		stmt, _ := w.statement(r.Pos())
		if e, ok := stmt.(*ast.ExprStmt); !ok || types.ExprString(e.X) != release || !lastAct(r) {
			return nil
		}
		d.remove(stmt)
	}
	deferred := "defer " + release
	if strings.HasPrefix(release, "<-") {
		deferred = "defer func() { " + release + " }()"
	}
	if after != nil {
		d.after(after, deferred)
	} else if body, ok := innermost[*ast.BlockStmt](w.enclosing(releases[0].Parent().Syntax().End() - 1)); ok {
		d.before(body.List[0].Pos(), "", deferred)
	}
	return d.fix(deferred, "Defer %s, so that every path has it", release)
}

// lastAct reports whether no call and no channel operation can follow an instruction.
func lastAct(instr ssa.Instruction) bool {
	return !flow.Walk(flow.After(instr), nil, func(next ssa.Instruction) flow.Step {
		call, ok := next.(ssa.CallInstruction)
		if ok && flow.Name(call) != "errors.New" && flow.Name(call) != "fmt.Errorf" || len(usesOf(next)) > 0 {
			return flow.Halt
		}
		return flow.Next
	})
}

// Room returns the fix that gives the case's channel room for every sender, if
// each sends once and the source shows how many there are.
func (c *Case) Room() *Fix {
	w := c.wait.world
	if c.Verb != Sends || len(c.set) != 1 || c.set[0].Kind != flow.Channel {
		return nil
	}
	made := c.set[0].At
	call, ok := innermost[*ast.CallExpr](w.enclosing(made.Pos()))
	if !ok {
		return nil
	}
	var starts, sends []ssa.Instruction
	for _, u := range w.uses {
		if u.verb != Sends || !w.Of(u.channel).Meets(c.set) {
			continue
		}
		found := w.startsOf(u.instr, made.Parent(), 0)
		inTurn := func(other ssa.Instruction) bool {
			return flow.Leads(other, u.instr, nil) || flow.Leads(u.instr, other, nil)
		}
		if len(found) == 0 || u.instr.Parent() != made.Parent() && slices.ContainsFunc(sends, inTurn) {
			return nil
		}
		starts, sends = append(starts, found...), append(sends, u.instr)
	}
	fixed, terms := 0, []string(nil)
	for i, start := range starts {
		if slices.Index(starts, start) < i { // two sends of one goroutine are alternatives
			continue
		}
		rounds := w.rounds(start, made)
		if n, err := strconv.Atoi(rounds); err == nil {
			fixed += n
		} else if terms = append(terms, rounds); rounds == "" {
			return nil
		}
	}
	if fixed > 0 {
		terms = append(terms, strconv.Itoa(fixed))
	}
	d, size := &draft{world: w}, strings.Join(terms, "+")
	d.replace(call.Args[0].End(), call.Rparen, ", "+size)
	return d.fix(fmt.Sprintf("make(%s, %s)", types.ExprString(call.Args[0]), size), "Give %s room for every sender", c.Name)
}

// startsOf returns the calls in fn that each lead to an instruction once, or none
// if it may run more often.
func (w *world) startsOf(instr ssa.Instruction, fn *ssa.Function, depth int) (starts []ssa.Instruction) {
	const deepest = 4
	if instr.Parent() == fn {
		return []ssa.Instruction{instr}
	}
	if depth == deepest || flow.Repeats(instr) {
		return nil
	}
	for _, call := range w.Callers(instr.Parent()) {
		starts = append(starts, w.startsOf(call, fn, depth+1)...)
	}
	return starts
}

// rounds returns how often an instruction runs for each run of made, as an
// expression that is valid there, or "".
func (w *world) rounds(instr, made ssa.Instruction) string {
	rounds, info := "1", w.files[w.lineAt(made.Pos()).File].info
	for _, n := range w.enclosing(instr.Pos()) {
		var bound ast.Expr
		format := "%s"
		switch loop := n.(type) {
		case *ast.RangeStmt:
			bound = loop.X
			switch info.TypeOf(bound).Underlying().(type) {
			case *types.Slice, *types.Array, *types.Map:
				format = "len(%s)"
			case *types.Chan, *types.Signature:
				bound = nil
			}
		case *ast.ForStmt:
			if test, ok := loop.Cond.(*ast.BinaryExpr); ok && (test.Op == token.LSS || test.Op == token.LEQ) {
				if bound = test.Y; test.Op == token.LEQ {
					format = "%s+1"
				}
			}
		default:
			continue
		}
		if n.Pos() < made.Pos() {
			break
		}
		if list, ok := bound.(*ast.CompositeLit); ok && rounds == "1" {
			rounds = strconv.Itoa(len(list.Elts))
			continue
		}
		if bound == nil || rounds != "1" || !knownAt(info, bound, made.Pos()) {
			return ""
		}
		rounds = fmt.Sprintf(format, types.ExprString(bound))
	}
	return rounds
}

// knownAt reports whether an expression can be moved up to a position: it calls
// no function, and its variables are declared by then.
func knownAt(info *types.Info, e ast.Expr, pos token.Pos) bool {
	for n := range ast.Preorder(e) {
		if name, ok := n.(*ast.Ident); ok {
			switch obj := info.Uses[name].(type) {
			case *types.Func:
				return false
			case *types.Var, *types.Const:
				if obj.Parent() != nil && obj.Parent() != obj.Pkg().Scope() && obj.Pos() > pos {
					return false
				}
			}
		}
	}
	return true
}

// CloseFix returns the fix that has the only sender close the case's channel, if
// that is one goroutine which the channel's maker starts.
func (c *Case) CloseFix() *Fix {
	w := c.wait.world
	if len(c.Peers) == 0 || len(c.set) != 1 || c.set[0].Kind != flow.Channel {
		return nil
	}
	fn, made := c.Peers[0].instr.Parent(), c.set[0].At
	callers := w.Callers(fn)
	if slices.ContainsFunc(c.Peers, func(p Peer) bool { return p.instr.Parent() != fn || p.Verb != Sends }) || fn.Syntax() == nil ||
		len(callers) != 1 || !w.Spawns(callers[0]) || callers[0].Parent() != made.Parent() || flow.Leads(callers[0], callers[0], made) {
		return nil
	}
	d, statement := &draft{world: w}, "defer close("+c.Peers[0].Name+")"
	if body, ok := innermost[*ast.BlockStmt](w.enclosing(fn.Syntax().End() - 1)); ok {
		d.before(body.List[0].Pos(), "", statement)
	}
	return d.fix(statement, "Have the sender close %s when it returns", c.Peers[0].Name)
}
