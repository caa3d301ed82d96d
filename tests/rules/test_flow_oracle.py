"""On generated programs, the rules agree with an interpreter that walks every path."""

import operator
import random

import pytest

import rules
from tests.rules.harness import Tree, as_if_new, comments, scan
from tests.rules.samples import HEAD, method

SIMPLE = {
    "lock": "b.mu.Lock()",
    "unlock": "b.mu.Unlock()",
    "sleep": "time.Sleep(time.Minute)",
}
SIGNS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
BALANCE = {"double-lock", "bad-unlock", "lock-leak"}


def generate(rng, depth=0, in_loop=False):
    """A list of statements, each a kind and its blocks. Every condition is independent."""
    block = []
    for _ in range(rng.randint(1, 2)):
        kind = rng.choice(["sleep", "section", "section", "gap", "if", "switch", "for"])
        if kind == "sleep" or depth > 2:
            block.append((rng.choice(["sleep", "sleep", "sleep", "unlock"]),))
        elif kind in ("section", "gap"):
            first, last = ("lock", "unlock") if kind == "section" else ("unlock", "lock")
            block += [(first,), ("if", generate(rng, depth + 1, in_loop), []), (last,)]
        elif kind == "for":
            block.append((kind, generate(rng, depth + 1, True)))
        else:
            block.append((kind, *(generate(rng, depth + 1, in_loop) for _ in range(2))))
    if depth and rng.random() < 0.3:
        block.append((rng.choice(["return", "break", "continue"] if in_loop else ["return"]),))
    return block


def render(block):
    for kind, *blocks in block:
        frames = {
            "if": ["if ask() {", "} else {"],
            "switch": ["switch {\ncase ask():", "default:"],
            "for": ["for ask() {"],
        }
        for opening, inner in zip(frames.get(kind, []), blocks, strict=True):
            yield opening
            yield from render(inner)
        yield "}" if blocks else SIMPLE.get(kind, kind)


def walk(block, held, seen):
    """The ways out of a block, each with whether the lock is held. A fatal step ends its path."""
    ways = {("next", held)}
    for statement in block:
        going = {held for how, held in ways if how == "next"}
        ways = {way for way in ways if way[0] != "next"}
        for held in going:
            ways |= step(statement, held, seen)
    return ways


def step(statement, held, seen):
    kind, *blocks = statement
    if kind in ("lock", "unlock"):
        if held == (kind == "lock"):
            seen.add("fatal")
            return set()
        return {("next", not held)}
    if kind == "sleep":
        seen.add("sleeps locked" if held else "sleeps unlocked")
        return {("next", held)}
    if kind == "for":
        entries, ways = [held], set()
        for entry in entries:
            ways.add(("next", entry))
            for how, after in walk(blocks[0], entry, seen):
                if how in ("return", "break"):
                    ways.add(("next" if how == "break" else how, after))
                elif after not in entries:
                    entries.append(after)
        return ways
    if not blocks:
        return {(kind, held)}
    ways = {way for block in blocks for way in walk(block, held, seen)}
    return {("next" if (kind, how) == ("switch", "break") else how, h) for how, h in ways}


def verdict_on(program, exits, seen):
    if "fatal" in seen:
        return "fatal"
    if True not in exits:
        return "balanced"
    # Returning locked on every path is taken as meant.
    return "leaks" if False in exits else None


def programs(seed, wanted, count):
    """Those whose verdict is `wanted`, as Go source, with what the interpreter saw."""
    rng = random.Random(seed)
    while count:
        program, seen = [("lock",), *generate(rng), ("unlock",)], set()
        exits = {held for _, held in walk(program, False, seen)}
        if wanted == verdict_on(program, exits, seen):
            count -= 1
            yield HEAD + "func ask() bool\n" + method(*render(program)), seen


def rules_drawn(source):
    return {finding.rule for finding in comments(as_if_new(scan(source)))}


@pytest.mark.parametrize("seed", range(3))
def test_a_balanced_program_draws_only_its_locked_sleeps(seed):
    for source, seen in programs(seed, "balanced", 40):
        expected = {"blocking-under-lock"} if "sleeps locked" in seen else set()
        assert rules_drawn(source) == expected, source


@pytest.mark.parametrize("verdict", ["fatal", "leaks"])
def test_an_unbalanced_program_is_reported(verdict):
    for source, _ in programs(0, verdict, 60):
        assert rules_drawn(source) & BALANCE, source


def condition(rng, depth=1):
    """In Go, and as a function of `k`."""
    if depth and rng.random() < 0.5:
        (left, first), (right, second) = condition(rng, depth - 1), condition(rng, depth - 1)
        sign, combine = rng.choice([("&&", all), ("||", any)])
        return f"{left} {sign} {right}", lambda k: combine((first(k), second(k)))
    sign, limit = rng.choice(sorted(SIGNS)), rng.randrange(3)
    return f"k {sign} {limit}", lambda k: SIGNS[sign](k, limit)


def guarded_pairs(*, are_alike):
    """A lock and an unlock, each on a condition of its own."""
    rng, found = random.Random(0), 0
    while found < 60:
        (locks_if, locks), (unlocks_if, unlocks) = condition(rng), condition(rng)
        taken, released = ({k for k in range(-2, 5) if holds(k)} for holds in (locks, unlocks))
        is_wanted = taken == released if are_alike else taken > released
        if is_wanted and released and locks_if != unlocks_if:
            found += 1
            is_kept = rng.random() < 0.5 and len(unlocks_if.split()) == 3
            release = f"done := {unlocks_if}\nif done" if is_kept else f"if {unlocks_if}"
            body = f"if {locks_if} {{ b.mu.Lock() }}\n{release} {{ b.mu.Unlock() }}"
            yield f"{HEAD}func (b *Box) Run(k int) {{\n{body}\n}}\n"


def test_two_spellings_of_one_condition_balance_a_lock():
    for source in guarded_pairs(are_alike=True):
        assert not rules_drawn(source), source


def test_a_value_that_locks_and_does_not_unlock_is_a_leak():
    for source in guarded_pairs(are_alike=False):
        assert rules_drawn(source) == {"lock-leak"}, source


@pytest.mark.parametrize("module", ["example.com/app", "interest"])
def test_a_fraction_lies_between_two_whole_numbers_whatever_its_module_is_called(module):
    body = "b.mu.Lock()\nif r > 0 && r < 1 {\nreturn\n}\nb.mu.Unlock()"
    source = f"{HEAD}type Rate float64\nfunc (b *Box) Run(r Rate) {{\n{body}\n}}\n"
    assert [f.rule for f in comments(rules.scan(Tree(source, module)))] == ["lock-leak"]
