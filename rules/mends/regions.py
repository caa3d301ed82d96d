"""Puts the statements that need a lock into a region: a new one, or one that is next to them."""

from __future__ import annotations

from collections.abc import Iterable, Set
from itertools import accumulate, groupby, takewhile

from rules.mends import needs
from rules.mends.patches import GoSource, NotMechanical, Patch
from rules.mends.statements import (
    assigned,
    branches,
    compared_with_nil,
    exits,
    following,
    function_at,
    header_lines,
    inside,
    is_endless,
    is_panic,
    is_plain,
    siblings,
    statement_of,
    terminates,
)
from rules.mends.unlocks import release_at
from rules.report import Mend
from rules.syntax.concrete import Element

MOST_LINES_IN_A_REGION = 50
MOST_REGIONS = 4


def add_guard(source: GoSource, need: needs.Guard, *, wide: bool, patient: bool) -> Mend:
    """`wide` takes the related lines in too. `patient` lets a region hold a slow call."""
    patch = Patch(source)
    plans = [_Plan(patch, each, wide=wide, patient=patient) for each in need.functions]
    for plan in plans:
        plan.carry_out()
    lock = need.functions[0].lock
    if all(plan.only_extends for plan in plans):
        return patch.mend(f"Extend the region in which `{lock}` is held")
    return patch.mend(f"Hold `{lock}` around the state that it guards")


def _meets(statement: Element, lines: Set[int]) -> bool:
    return not lines.isdisjoint(statement.lines)


class _Plan:
    def __init__(self, patch: Patch, need: needs.Unguarded, *, wide: bool, patient: bool) -> None:
        self._patch, self._need = patch, need
        body = function_at(patch.source, *need.lines).child("body")
        if body is None:
            raise NotMechanical
        self._body = body
        self._barred = need.barred | need.waits | (frozenset() if patient else need.slow)
        self._wanted = need.needed | (need.related - self._barred) if wide else need.needed
        self._names = set(accumulate(need.lock.split("."), lambda a, b: f"{a}.{b}"))
        jumps = (each for each in inside([body]) if each.kind == "goto_statement")
        self._targets = {jump.parts[0].text for jump in jumps}
        self._regions = 0
        self.only_extends = True

    def carry_out(self) -> None:
        if self._body.line == self._body.end_line:
            self._spread_out()
        else:
            self._cover(self._body.statements)
        if not 0 < self._regions <= MOST_REGIONS:
            raise NotMechanical

    def _cover(self, statements: list[Element]) -> None:
        needed = self._need.needed
        for can_hold, group in groupby(statements, self._can_hold):
            run = list(group)
            if not any(_meets(statement, needed) for statement in run):
                continue
            region = self._trimmed(run) if can_hold else []
            if not region or self._is_better_inside(region):
                for statement in (each for each in run if _meets(each, needed)):
                    self._descend(statement)
            else:
                self._hold(region)

    def _descend(self, statement: Element) -> None:
        if not self._need.needed.isdisjoint(header_lines(statement)):
            raise NotMechanical
        for branch in branches(statement):
            self._cover(branch.statements)

    def _trimmed(self, run: list[Element]) -> list[Element]:
        opening = self._wanted if self._need.is_at_hand else self._need.needed
        first = next(n for n, each in enumerate(run) if _meets(each, opening))
        last = max(n for n, each in enumerate(run) if _meets(each, self._wanted))
        return run[first : last + 1]

    def _is_better_inside(self, region: list[Element]) -> bool:
        """One branch alone needs the lock, or a test may be what makes it safe to name it."""
        first = region[0]
        if not self._wanted.isdisjoint(header_lines(first)) or self._unlock_before(first):
            return False
        if not self._need.is_at_hand:
            if len(region) > 1:
                raise NotMechanical
            return True
        wanting = [b for b in branches(first) if any(_meets(s, self._wanted) for s in b.statements)]
        return len(region) == len(wanting) == 1 and first.kind != "for_statement"

    def _can_hold(self, statement: Element) -> bool:
        if not self._names.isdisjoint(assigned(statement) | compared_with_nil(statement)):
            return False
        for each in inside([statement]):
            is_target = each.kind == "labeled_statement" and each.parts[0].text in self._targets
            if is_target or is_endless(each) or self._awaits_another(each):
                return False
        unlocked = {n for tail in self._tails([statement]) for each in tail for n in each.lines}
        return not _meets(statement, self._barred - unlocked)

    def _awaits_another(self, loop: Element) -> bool:
        """Only its condition needs the lock, so another goroutine must get the lock to end it."""
        if loop.kind != "for_statement" or loop.parts[0].kind in ("range_clause", "for_clause"):
            return False
        wanted = self._need.needed | self._need.related
        inner = (statement for branch in branches(loop) for statement in branch.statements)
        is_tested = not self._need.needed.isdisjoint(header_lines(loop))
        return is_tested and not any(_meets(statement, wanted) for statement in inner)

    def _tails(self, region: list[Element]) -> list[list[Element]]:
        """The ends of branches that wait and then return, and so can unlock before they wait."""
        tails: list[list[Element]] = []
        for way_out in exits(region):
            if way_out in region or way_out.kind != "return_statement":
                continue
            before = [each for each in siblings(way_out) if each.line <= way_out.line]
            free = list(takewhile(lambda s: not _meets(s, self._need.needed), reversed(before)))
            barred = [each for each in free if _meets(each, self._need.waits)]
            if barred and not any(self._names_the_lock(each) for each in free):
                tails.append([barred[-1], *following(barred[-1])])
        return [t for t in tails if not any(t[0] in inside(o) for o in tails if o is not t)]

    def _names_the_lock(self, statement: Element) -> bool:
        return f"{self._need.lock}." in statement.text and "ock()" in statement.text

    def _hold(self, region: list[Element]) -> None:
        patch, lock, first = self._patch, self._need.lock, region[0]
        if region[-1].end_line - first.line >= MOST_LINES_IN_A_REGION:
            raise NotMechanical
        self._regions += 1
        if earlier := self._unlock_before(first):
            self._extend_down(earlier, region[-1])
        elif later := self._lock_after(region[-1]):
            self._extend_up(first, later)
        else:
            self.only_extends = False
            take, unlock = (f"{lock}.{method}()" for method in self._methods)
            is_deferred = self._can_defer(region)
            patch.before(first, take, *[f"defer {unlock}"] * is_deferred, above_comments=True)
            if not is_deferred:
                self._release(region, unlock)

    @property
    def _methods(self) -> tuple[str, str]:
        return ("RLock", "RUnlock") if self._need.read else ("Lock", "Unlock")

    def _is_call(self, statement: Element, *methods: str) -> bool:
        return statement.text in (f"{self._need.lock}.{method}()" for method in methods)

    def _beyond_holdable(self, statements: Iterable[Element]) -> Element | None:
        """The first that is not a simple step: a region is not stretched over other work."""
        simple = (each for each in statements if not (self._can_hold(each) and _is_quick(each)))
        return next(simple, None)

    def _unlock_before(self, first: Element) -> Element | None:
        found = self._beyond_holdable(s for s in reversed(siblings(first)) if s.line < first.line)
        methods = ("Unlock", "RUnlock") if self._need.read else ("Unlock",)
        return found if found and self._is_call(found, *methods) else None

    def _lock_after(self, last: Element) -> Element | None:
        found = self._beyond_holdable(following(last))
        methods = ("Lock", "RLock") if self._need.read else ("Lock",)
        return found if found and self._is_call(found, *methods) else None

    def _extend_down(self, unlock: Element, last: Element) -> None:
        region = [each for each in following(unlock) if each.line <= last.line]
        if not self._can_defer(region):
            self._patch.delete(unlock)
            self._release(region, unlock.text)
            return
        earlier = [each for each in siblings(unlock) if each.line < unlock.line]
        handling = [each for each in earlier if self._names_the_lock(each)]
        taking = handling[-1] if handling and self._is_call(handling[-1], "Lock", "RLock") else None
        between = [each for each in earlier if taking and each.line > taking.line]
        has_defer = any(each.kind == "defer_statement" for each in inside(between))
        if taking and between and not (has_defer or exits(between)):
            self._patch.delete(unlock)
            self._patch.after(taking, f"defer {unlock.text}")
        else:
            self._patch.replace(unlock, f"defer {unlock.text}")

    def _extend_up(self, first: Element, taking: Element) -> None:
        region = [each for each in siblings(first) if first.line <= each.line < taking.line]
        unlock = taking.text.removesuffix("Lock()") + "Unlock()"
        moved = [taking, *(s for s in following(taking)[:1] if s.text == f"defer {unlock}")]
        if self._tails(region) or (len(moved) > 1 and not _only_returns(region)):
            raise NotMechanical
        for statement in moved:
            self._patch.delete(statement)
        self._patch.before(first, *(each.text for each in moved), above_comments=True)
        for way_out in exits(region) if len(moved) == 1 else ():
            self._release_at(way_out, unlock)

    def _can_defer(self, region: list[Element]) -> bool:
        """The function ends soon after the region, whichever way it is left."""
        rest = following(region[-1])
        whole = region + rest
        ends = region[0].parent is self._body or whole[-1].kind == "return_statement"
        is_last = ends and self._beyond_holdable(rest) is None
        in_loop = any(
            each.kind == "for_statement"
            for each in takewhile(lambda each: each is not self._body, region[0].ancestors())
        )
        return is_last and _only_returns(whole) and not (in_loop or self._tails(whole))

    def _release(self, region: list[Element], unlock: str) -> None:
        tails = self._tails(region)
        for tail in tails:
            self._patch.before(tail[0], unlock, above_comments=True)
        for way_out in exits(region):
            if not any(way_out in inside(tail) for tail in tails):
                self._release_at(way_out, unlock)
        if not terminates(region[-1]):
            self._patch.after(region[-1], unlock)

    def _release_at(self, way_out: Element, unlock: str) -> None:
        release_at(self._patch, way_out, unlock, needs_the_lock=_meets(way_out, self._wanted))

    def _spread_out(self) -> None:
        """A function on one line gets a line for each statement."""
        body, source = self._body, self._patch.source
        function = body.parent
        assert function is not None
        whole = statement_of(function) if function.kind == "func_literal" else function
        comments = [source.comment(line) for line in range(body.line - 1, body.line + 2)]
        is_alone = whole.line == whole.end_line and not any(c and c.column for c in comments)
        if not (is_alone and body.parts == body.children and all(map(self._can_hold, body.parts))):
            raise NotMechanical
        take, unlock = (f"{self._need.lock}.{method}()" for method in self._methods)
        indent = source.indent(body.line)
        rows = (take, f"defer {unlock}", *(each.text for each in body.statements))
        text = "".join(f"{indent}\t{row}\n" for row in rows)
        start = len(source.rows[body.line - 1][: body.column].rstrip())
        self._patch.replace(body, f" {{\n{text}{indent}}}", from_column=start)
        self._regions, self.only_extends = 1, False


def _is_quick(statement: Element) -> bool:
    """It has no loop, and calls nothing but a built-in function or the maker of an error."""
    return not any(
        each.kind in ("for_statement", "defer_statement", "go_statement")
        or (each.kind == "call_expression" and not _is_built_in(each) and not is_plain(each))
        for each in inside([statement])
    )


def _is_built_in(call: Element) -> bool:
    return call.parts[0].text in ("len", "cap", "append", "make", "new", "min", "max", "delete")


def _only_returns(region: list[Element]) -> bool:
    return all(each.kind == "return_statement" or is_panic(each) for each in exits(region))
