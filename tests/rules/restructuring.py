"""Rewrites a Go file in ways that change its shape and not what it does."""

import re
from typing import NamedTuple

from rules.syntax.parsing import parse, parts, text

# Go and its libraries give these their meaning.
FIXED = re.compile(
    r"main|init|(Try)?R?(Lock|Unlock|Locker)|String|Error|Len|Less|Swap|Read|Write|Close|LogValue|"
    r"(Unm|M)arshal\w+|Add|Done|Wait|Go|Do|Load|Store|Range|Stop|Reset|Signal|Broadcast|Get|Put|"
    r"Run|Start|Event|Sync|Send|Sleep|Flush|Query|Exec|Set|Delete|Remove|Accept|Shutdown|Serve|"
    r"Copy|Clone|Sort|Keys|Values|Lookup|Call|Dial|Post|Now|New|Ping|Update|Create|List|Retry|"
    r"Poll|After"
)
WRAPPERS = {"Lock": "enter", "Unlock": "leave", "RLock": "look", "RUnlock": "turn"}


class Method(NamedTuple):
    """One with a pointer receiver, and names for all its parameters."""

    node: object
    variable: str
    arguments: list[str]

    def part(self, name):
        found = self.node.child_by_field_name(name)
        return text(found) if found else ""

    def head(self, name):
        return f"func {self.part('receiver')} {name}{self.part('parameters')} {self.part('result')}"

    def passing_on(self, name):
        call = f"{self.variable}.{name}({', '.join(self.arguments)})"
        return f"return {call}" if self.part("result") else call

    def region(self):
        """Its `Lock` and deferred `Unlock`, if it starts so and holds the lock to its end."""
        found = parts(self.node.child_by_field_name("body"))
        found = parts(found[0]) if found and found[0].type == "statement_list" else found
        rows = [text(statement) for statement in found]
        lock = rows[2:] and re.fullmatch(rf"({self.variable}(?:\.\w+)?\.R?)Lock\(\)", rows[0])
        is_plain = text(self.node).count("nlock()") == 1 and "recover" not in text(self.node)
        return found[:2] if lock and is_plain and rows[1] == f"defer {lock[1]}Unlock()" else None


class Rewrite:
    def __init__(self, source):
        self._source, self._edits, self._added = source.encode(), [], {}
        self.root = parse(self._source)

    def methods(self):
        for node in (node for node in parts(self.root) if node.type == "method_declaration"):
            receiver = re.fullmatch(r"\((\w+) \*.*\)", text(node.child_by_field_name("receiver")))
            arguments = [
                text(name) + "..." * parameter.type.startswith("variadic") if name else "_"
                for parameter in parts(node.child_by_field_name("parameters"))
                for name in parameter.children_by_field_name("name") or [None]
            ]
            if receiver and "_" not in arguments and node.child_by_field_name("body"):
                yield Method(node, receiver[1], arguments)

    def replace(self, node, new):
        self.edit(node.start_byte, node.end_byte, new)

    def edit(self, start, end, new):
        self._edits.append((start, end, new))

    def add_method(self, beside, name, rest):
        receiver = beside.part("receiver")
        self._added[receiver.split()[-1], name] = f"\nfunc {receiver} {name}{rest}\n"

    def result(self):
        source = self._source
        for start, end, new in sorted(self._edits, reverse=True):
            source = source[:start] + new.encode() + source[end:]
        return source.decode() + "".join(self._added.values())


def below(node):
    for child in node.named_children:
        yield child
        yield from below(child)


def forward_every_method(source):
    """`Get` only calls `doGet`. A method whose doc comment is about locks keeps its body."""
    rewrite = Rewrite(source)
    for method in rewrite.methods():
        name, above = method.part("name"), method.node.prev_sibling
        has_doc = above.type == "comment" and above.end_point[0] == method.node.start_point[0] - 1
        has_contract = has_doc and re.search("(?i)lock|held|hold", text(above))
        if not (FIXED.fullmatch(name) or has_contract or "recover()" in text(method.node)):
            rewrite.replace(method.node.child_by_field_name("name"), f"do{name}")
            signature = f"{method.part('parameters')} {method.part('result')}"
            rewrite.add_method(method, name, f"{signature} {{ {method.passing_on(f'do{name}')} }}")
    return rewrite.result()


def extract_critical_sections(source):
    """`Get` locks, and then calls `inGet`."""
    rewrite = Rewrite(source)
    for method in rewrite.methods():
        name, has_named_result = f"in{method.part('name')}", " " in method.part("result")
        if (region := method.region()) and not has_named_result:
            rest = f"{method.passing_on(name)} }}; {method.head(name)} {{ _ = 0"
            rewrite.replace(region[1], f"{text(region[1])}; {rest}")
    return rewrite.result()


def wrap_lock_calls(source):
    """`s.enterMu()` stands for `s.mu.Lock()`, except in a lock's own methods."""
    rewrite = Rewrite(source)
    for method in (method for method in rewrite.methods() if method.part("name") not in WRAPPERS):
        for node in (node for node in below(method.node) if node.type == "call_expression"):
            if call := re.fullmatch(rf"{method.variable}\.(\w+)\.(R?(?:Unl|L)ock)\(\)", text(node)):
                field, lock = call[1].title(), f"{method.variable}.{call[1]}"
                rewrite.replace(node, f"{method.variable}.{WRAPPERS[call[2]]}{field}()")
                for action in (name for name in WRAPPERS if ("R" in name) == ("R" in call[2])):
                    rewrite.add_method(
                        method, WRAPPERS[action] + field, f"() {{ {lock}.{action}() }}"
                    )
    return rewrite.result()


def return_the_unlock(source):
    """`defer s.holdMu()()` stands for the lock and its deferred unlock."""
    rewrite = Rewrite(source)
    for method in rewrite.methods():
        if region := method.region():
            taking, unlock = text(region[0]), text(region[1])[len("defer ") : -len("()")]
            name = "hold" + "".join(taking.removesuffix("()").split(".")[1:])
            rewrite.replace(region[0], f"defer {method.variable}.{name}()()")
            rewrite.replace(region[1], "_ = 0")
            rewrite.add_method(method, name, f"() func() {{\n{taking}\nreturn {unlock}\n}}")
    return rewrite.result()


def _mentions_only(node, method):
    """Of the method's variables it uses the receiver and no other."""
    declared = set(re.findall(r"\w+", method.part("parameters") + method.part("result")))
    for each in below(method.node):
        if each.type in ("short_var_declaration", "range_clause", "receive_statement"):
            declared.update(re.findall(r"\w+", text(each.child_by_field_name("left"))))
        elif each.type in ("var_spec", "parameter_declaration", "type_switch_statement"):
            names = (*each.children_by_field_name("name"), each.child_by_field_name("alias"))
            declared.update(map(text, names))
    used = {text(each) for each in (node, *below(node)) if each.type == "identifier"}
    is_plain = not re.search(r"ock\(|func|recover|\n", text(node))
    return is_plain and used & (declared | {method.variable}) == {method.variable}


def extract_conditions(source):
    """`if s.isCase1() {` stands for a test of the receiver's fields."""
    rewrite = Rewrite(source)
    for method in rewrite.methods():
        for node in below(method.node):
            test = node.child_by_field_name("condition")
            if node.type == "for_statement" and parts(node)[0].type.endswith("_expression"):
                test = parts(node)[0]
            if test and _mentions_only(test, method):
                name = f"isCase{test.start_byte}"
                rewrite.replace(test, f"{method.variable}.{name}()")
                rewrite.add_method(method, name, f"() bool {{\nreturn {text(test)}\n}}")
    return rewrite.result()
