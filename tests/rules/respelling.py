"""Says each statement of a Go file in another way that does the same, on the same lines."""

import re

from rules.syntax.parsing import parts, text
from tests.rules.restructuring import Rewrite, below

RESPELLINGS = {}
_JUMPS = ("return_statement", "break_statement", "continue_statement", "goto_statement")


def respelling(*kinds, helper=""):
    """The function is given each node of these kinds, and yields (start, end, new text)."""

    def register(edits_of):
        def respell(source):
            rewrite = Rewrite(source)
            nodes = (node for node in below(rewrite.root) if node.type in kinds)
            for edit in (edit for node in nodes for edit in edits_of(node)):
                rewrite.edit(*edit)
            new = rewrite.result()
            return f"{new}\n{helper}\n" if helper and new != source else new

        RESPELLINGS[edits_of.__name__] = respell
        return respell

    return register


def field(node, name):
    return node.child_by_field_name(name)


def around(node, before, after):
    return (node.start_byte, node.start_byte, before), (node.end_byte, node.end_byte, after)


def instead(node, new):
    return node.start_byte, node.end_byte, new


def first_in(block, statement):
    return block.start_byte + 1, block.start_byte + 1, f" {statement};"


def statements(block):
    found = parts(block)
    return parts(found[0]) if found and found[0].type == "statement_list" else found


def whole_file(node):
    return whole_file(node.parent) if node.parent else text(node)


def has(node, kinds):
    """Outside its closures."""
    return node.type in kinds or (
        node.type != "func_literal" and any(has(child, kinds) for child in node.named_children)
    )


def plain_call(statement):
    """Its call, if it makes no difference when the operands are evaluated."""
    call = parts(statement)[0]
    is_plain = re.fullmatch(r"\w+(\.\w+)?\((\w+(, \w+)*)?\)", text(call))
    return call if is_plain and not re.match(r"task\d", text(call)) else None


def bare_closure(statement):
    function = field(call, "function") if (call := parts(statement)[0]) else None
    is_closure = function and function.type == "func_literal" and not field(function, "result")
    return function if is_closure and text(field(function, "parameters")) == "()" else None


def _given_to(helper, go):
    if closure := bare_closure(go):
        yield go.start_byte, closure.start_byte, f"{helper}("
        yield closure.end_byte, go.end_byte, ")"
    elif call := plain_call(go):
        yield instead(go, f"{helper}(func() {{ {text(call)} }})")


@respelling("go_statement")
def start_in_a_closure(go):
    if call := plain_call(go):
        yield from around(call, "func() { ", " }()")


@respelling("go_statement")
def name_the_goroutine(go):
    if closure := bare_closure(go):
        yield go.start_byte, closure.start_byte, f"{{ task{go.start_byte} := "
        yield closure.end_byte, go.end_byte, f"; go task{go.start_byte}() }}"


@respelling("go_statement", helper="func spawn(work func()) { go work() }")
def start_by_a_helper(go):
    return _given_to("spawn", go)


@respelling(
    "go_statement",
    helper="func spawnSafely(work func()) { go func() { defer func() { recover() }(); work() }() }",
)
def start_by_a_wrapping_helper(go):
    return _given_to("spawnSafely", go)


@respelling("defer_statement")
def defer_a_closure(defer):
    if re.fullmatch(
        r"[\w.]+\.(R?Unlock|Done|Broadcast)\(\)|close\([\w.]+\)", text(parts(defer)[0])
    ):
        yield from around(parts(defer)[0], "func() { ", " }()")


@respelling("function_declaration", "method_declaration")
def unlock_by_hand(function):
    body = field(function, "body")
    is_plain = body and text(body).count("defer ") == 1 and text(body).endswith("\n}")
    if is_plain and not has(body, ("return_statement",)):
        for row in statements(body):
            lock = re.fullmatch(r"defer ([\w.]+\.R?)Unlock\(\)", text(row))
            if lock and f"{lock[1]}Lock()" in text(body) and "want bad-unlock" not in text(body):
                yield instead(row, "")
                yield body.end_byte - 1, body.end_byte - 1, f"{text(parts(row)[0])} "


def _is_simple(branch):
    is_chained = branch.parent.type == "if_statement"
    return not (is_chained or field(branch, "alternative") or field(branch, "initializer"))


@respelling("if_statement")
def switch_for_if(branch):
    then = field(branch, "consequence")
    if _is_simple(branch) and not has(then, ("break_statement",)):
        yield branch.start_byte, branch.start_byte + len("if"), "switch { case"
        yield then.start_byte, then.start_byte + 1, ":"


@respelling("if_statement")
def negate_the_test(branch):
    if not field(branch, "alternative"):
        yield from around(field(branch, "condition"), "!(", ") {} else")


@respelling("if_statement")
def name_the_test(branch):
    if not field(branch, "initializer"):
        name = f"holds{branch.start_byte}"
        yield from around(field(branch, "condition"), f"{name} := ", f"; {name}")


@respelling("if_statement")
def nest_both_tests(branch):
    sign = field(field(branch, "condition"), "operator")
    if sign and text(sign) == "&&" and not field(branch, "alternative"):
        yield instead(sign, "{ if")
        yield branch.end_byte, branch.end_byte, "}"


@respelling("for_statement")
def break_out_of_the_loop(loop):
    head, body = parts(loop)[0], field(loop, "body")
    if head.type not in ("block", "for_clause", "range_clause") and "\n" not in text(head):
        yield instead(head, "")
        yield first_in(body, f"if !({text(head)}) {{ break }}")


@respelling("range_clause")
def range_by_key(clause):
    if found := re.fullmatch(r"_, (\w+) := range ([\w.]+)", text(clause)):
        key = f"key{clause.start_byte}"
        yield instead(clause, f"{key} := range {found[2]}")
        yield first_in(field(clause.parent, "body"), f"{found[1]} := {found[2]}[{key}]")


@respelling("return_statement")
def name_the_result(end):
    values = parts(parts(end)[0]) if parts(end) else ()
    kinds = ("selector_expression", "unary_expression", "binary_expression", "index_expression")
    if len(values) == 1 and values[0].type in (*kinds, "func_literal", "composite_literal"):
        yield end.start_byte, values[0].start_byte, f"answer{end.start_byte} := "
        yield end.end_byte, end.end_byte, f"; return answer{end.start_byte}"


@respelling("inc_statement", "dec_statement")
def spell_out_the_step(step):
    operand = text(parts(step)[0])
    if "(" not in operand:
        yield instead(step, f"{operand} = {operand} {text(step)[-1]} 1")


@respelling("send_statement", "expression_statement")
def select_one_case(statement):
    is_case = statement.parent.type == "communication_case"
    if not is_case and (statement.type == "send_statement" or text(statement).startswith("<-")):
        yield from around(statement, "select { case ", ": }")


@respelling("binary_expression")
def swap_the_operands(comparison):
    if found := re.fullmatch(r"([\w.]+|len\([\w.]+\)) ([=!]=|[<>]=?) (\w+)", text(comparison)):
        sign = found[2].translate(str.maketrans("<>", "><"))
        yield instead(comparison, f"{found[3]} {sign} {found[1]}")


@respelling("short_var_declaration")
def declare_with_var(declaration):
    left, right = field(declaration, "left"), field(declaration, "right")
    if len(parts(left)) == 1 and declaration.parent.type in ("statement_list", "block"):
        yield left.start_byte, right.start_byte, f"var {text(left)} = "


@respelling("unary_expression")
def make_with_new(address):
    if found := re.fullmatch(r"&([\w.]+)\{\}", text(address)):
        yield instead(address, f"new({found[1]})")


@respelling("function_declaration", "method_declaration", helper="func trace(step string) {}")
def trace_every_function(function):
    if body := field(function, "body"):
        yield first_in(body, 'trace("entered")')


@respelling("function_declaration", "method_declaration", "package_clause")
def log_in_every_function(function):
    if function.type == "package_clause":
        yield function.end_byte, function.end_byte, '; import journal "log"'
    elif body := field(function, "body"):
        yield first_in(body, 'journal.Println("entered")')


@respelling("qualified_type", helper="type plainMutex = sync.Mutex")
def alias_the_mutex_type(name):
    if text(name) == "sync.Mutex" and name.parent.child_by_field_name("name"):
        yield instead(name, "plainMutex")


@respelling("qualified_type", helper="type ownMutex struct{ sync.Mutex }")
def embed_the_mutex_type(name):
    if text(name) == "sync.Mutex" and name.parent.child_by_field_name("name"):
        yield instead(name, "ownMutex")


@respelling("qualified_type")
def allow_for_readers(name):
    if text(name) == "sync.Mutex" and name.parent.child_by_field_name("name"):
        yield instead(name, "sync.RWMutex")


@respelling("if_statement")
def put_the_rest_in_else(branch):
    block, last = branch.parent, statements(field(branch, "consequence"))[-1:]
    rest = [row for row in parts(block) if row.start_byte > branch.start_byte]
    is_guard = _is_simple(branch) and last and last[0].type in _JUMPS
    is_scoped = any(has(row, ("labeled_statement", "fallthrough_statement")) for row in rest)
    if is_guard and rest and not is_scoped:
        yield branch.end_byte, branch.end_byte, " else {"
        yield rest[-1].end_byte, rest[-1].end_byte, "}"


@respelling("range_clause")
def receive_by_hand(clause):
    found = re.fullmatch(r"(?:(\w+) := )?range ([\w.]*?(\w+))", text(clause))
    if found and re.search(rf"\b{found[3]}( +| :?= make\()(<-)?chan ", whole_file(clause)):
        is_open = f"isOpen{clause.start_byte}"
        receive = f"{found[1] or '_'}, {is_open} := <-{found[2]}; if !{is_open} {{ break }}"
        yield instead(clause, "")
        yield first_in(field(clause.parent, "body"), receive)


@respelling("expression_statement")
def name_the_callback(statement):
    call = parts(statement)[0]
    args = parts(field(call, "arguments")) if call.type == "call_expression" else ()
    if (
        len(args) == 1
        and args[0].type == "func_literal"
        and "\n" not in text(field(call, "function"))
    ):
        name = f"callback{statement.start_byte}"
        yield statement.start_byte, args[0].start_byte, f"{name} := "
        yield args[0].end_byte, statement.end_byte, f"; {text(field(call, 'function'))}({name})"


@respelling("expression_statement")
def lock_by_a_pointer(statement):
    found = re.fullmatch(r"(\w+\.mu)\.(R?Lock)\(\)", text(statement))
    if found and not re.search(r"mu +\*sync|checklocks", whole_file(statement)):
        name = f"mutex{statement.start_byte}"
        yield instead(statement, f"{name} := &{found[1]}; {name}.{found[2]}()")


@respelling("expression_statement")
def sleep_on_a_timer(statement):
    if found := re.fullmatch(r"time\.Sleep(\(.*\))", text(statement)):
        yield instead(statement, f"<-time.After{found[1]}")


@respelling("short_var_declaration")
def make_a_value_first(declaration):
    if found := re.fullmatch(r"(\w+) := &(\w+\{.*\})", text(declaration), re.S):
        value = f"{found[1]}Value"
        if declaration.parent.type == "statement_list":
            yield instead(declaration, f"{value} := {found[2]}; {found[1]} := &{value}")


@respelling("go_statement")
def start_by_the_group(go):
    before, closure = go.prev_named_sibling, bare_closure(go)
    group = before and closure and re.fullmatch(r"([\w.]+)\.Add\(1\)", text(before))
    rows = statements(field(closure, "body")) if group else ()
    if rows and text(rows[0]) == f"defer {group[1]}.Done()":
        yield instead(before, "")
        yield go.start_byte, closure.start_byte, f"{group[1]}.Go("
        yield instead(rows[0], "_ = 0")
        yield closure.end_byte, go.end_byte, ")"


@respelling("expression_statement")
def start_beside_the_group(statement):
    found = re.match(r"([\w.]+)\.Go\((?=func\(\) \{)", text(statement))
    if found:
        closure = parts(field(parts(statement)[0], "arguments"))[0]
        yield statement.start_byte, closure.start_byte, f"{found[1]}.Add(1); go "
        yield first_in(field(closure, "body"), f"defer {found[1]}.Done()")
        yield closure.end_byte, statement.end_byte, "()"


@respelling("field_declaration", helper="type keyed[K comparable, V any] map[K]V")
def name_the_map_type(declaration):
    written = field(declaration, "type")
    if written.type == "map_type":
        key, value = text(field(written, "key")), text(field(written, "value"))
        yield instead(written, f"keyed[{key}, {value}]")


@respelling("function_declaration", "method_declaration", "package_clause")
def time_every_function(function):
    if function.type == "package_clause":
        yield function.end_byte, function.end_byte, '; import gauges "example.org/metrics"'
    elif (body := field(function, "body")) and "\n\t" in text(body):
        yield first_in(body, "defer gauges.Start().End()")


@respelling("statement_list", "package_clause")
def log_before_every_statement(block):
    if block.type == "package_clause":
        yield block.end_byte, block.end_byte, '; import diary "log/slog"'
    else:
        for row in parts(block):
            yield row.start_byte, row.start_byte, 'diary.Debug("here"); '


@respelling("for_statement")
def leave_by_a_label(loop):
    body, is_last = field(loop, "body"), loop.next_named_sibling is None
    function = loop.parent.parent.parent
    is_whole = (
        is_last and function.type.startswith(("func", "method")) and not field(function, "result")
    )
    if is_whole and (ends := list(_returns(body))):
        yield loop.start_byte, loop.start_byte, f"loop{loop.start_byte}: "
        yield from (instead(end, f"break loop{loop.start_byte}") for end in ends)


def _returns(node):
    for child in node.named_children:
        if child.type == "return_statement":
            yield child
        elif child.type != "func_literal":
            yield from _returns(child)


@respelling("function_declaration", "method_declaration")
def name_the_only_result(function):
    result, body = field(function, "result"), field(function, "body")
    if result and body and result.type != "parameter_list":
        yield from around(result, "(outcome ", ")")
        for end in _returns(body):
            yield end.start_byte, parts(end)[0].start_byte, "outcome = "
            yield end.end_byte, end.end_byte, "; return"


@respelling("type_spec")
def embed_the_lock_in_a_base(spec):
    name, struct = text(field(spec, "name")), field(spec, "type")
    rows = parts(parts(struct)[0]) if struct.type == "struct_type" else ()
    is_plain = not re.search(rf"\b{name}\{{[^}}]*\bmu:", whole_file(spec))
    if rows[1:] and is_plain and re.fullmatch(r"mu +sync\.\w+", text(rows[0])):
        yield instead(rows[0], f"{name}Base")
        yield spec.end_byte, spec.end_byte, f"; type {name}Base struct {{ {text(rows[0])} }}"


@respelling("field_declaration")
def keep_the_lock_in_a_struct(declaration):
    if found := re.fullmatch(r"mu +(sync\.(RW)?Mutex)", text(declaration)):
        yield instead(declaration, f"mu struct {{ {found[1]} }}")
