"""Bodies decide, not names: no harmless rewriting of a fixture changes a verdict."""

import random
import re
from pathlib import Path

import pytest

from tests.rules.harness import as_if_new, each_but_mostly_slow, scan
from tests.rules.restructuring import FIXED

FIXTURES = sorted(Path(__file__).with_name("fixtures").glob("*.go"))
# Words that a reader might take to say something about locking.
WORDS = ("stop", "init", "unsafe", "set", "start", "close", "mock", "lock", "cache", "run", "done")
COMMENTS = (
    "It is safe to do this twice.",
    "No need to log here, without a good reason.",
    "Only for tests of patience.",
    "The caller never waits for ever.",
)
FOLDERS = ("contest", "backtest", "stubborn", "latest", "mockingbird")
DECLARED = re.compile(r"^func (?:\(.*?\) )?(\w+)\(", re.M)


def renamed(name, rng):
    word = rng.choice(WORDS)
    return f"{word.title() if name[0].isupper() else word}{name[0].upper()}{name[1:]}"


def rename_functions(source, rng):
    for name in sorted(set(DECLARED.findall(source))):
        is_only_called = not re.search(rf"\b{name}\b(?!\()", re.sub(r'//.*|".*"', "", source))
        if is_only_called and not FIXED.fullmatch(name):
            source = re.sub(rf"\b{name}\(", f"{renamed(name, rng)}(", source)
    return source


def rename_variables(source, rng):
    word = rng.choice(WORDS)
    return re.sub(r"(?<![\w\"%'/\\])([b-z])\b", rf"{word}_\1", source)


def add_comments(source, rng):
    return re.sub(
        r"(?m)^\t+[^/\n]*[)+]$", lambda row: f"{row[0]} // {rng.choice(COMMENTS)}", source
    )


def uncalled_methods(source):
    """The exported ones that have no parameters and no results."""
    for match in re.finditer(r"(?m)(?<=\n\n)func (\((\w+) \*\w+\)) ([A-Z]\w*)\(\) \{$", source):
        if len(re.findall(rf"\b{match[3]}\b", source)) == 1 and not FIXED.fullmatch(match[3]):
            yield match


def add_parameters(source, rng):
    for match in uncalled_methods(source):
        parameter = rng.choice(("cause error", "done bool", "quit chan struct{}", "keys []string"))
        name, _, type_ = parameter.partition(" ")
        source = source.replace(match[0], match[0].replace("() {", f"({name}Unused {type_}) {{"))
    return source


def extract_helpers(source, rng):
    """The body stays on its lines, and the method that now calls it goes to the end."""
    for match in uncalled_methods(source):
        receiver, variable, name = match.groups()
        helper = renamed(f"do{name}", rng)
        source = source.replace(match[0], f"func {receiver} {helper}() {{")
        source += f"\nfunc {receiver} {name}() {{ {variable}.{helper}() }}\n"
    return source


def verdicts(sources):
    report = as_if_new(scan(sources))
    assert report.skipped == ()
    return sorted((f.line, f.rule, f.severity) for f in report.findings if f.severity != "note")


@each_but_mostly_slow("path", FIXTURES)
def test_rewriting_changes_no_verdict(path):
    rng, source = random.Random(path.stem), path.read_text()
    for rewrite in (extract_helpers, add_parameters, rename_functions, rename_variables):
        source = rewrite(source, rng)
    source = add_comments(source, rng)
    assert source != path.read_text()
    assert verdicts({f"{rng.choice(FOLDERS)}/a.go": source}) == verdicts(path.read_text())


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_every_finding_has_a_reason_and_names_only_what_is_in_the_source(path):
    source = path.read_text()
    words = {*re.findall(r"\w+", source), "go", "for", "if", "Lock", "Unlock", "RLock", "RUnlock"}
    words |= {
        "LoadOrStore",
        "Load",
        "Store",
        "Wait",
        "min_wait_seconds",
        "lockorder",
        "defer",
        "Do",
    }
    for finding in scan(source).findings:
        assert finding.reasons
        told = (step.note for step in finding.trace), (reason.text for reason in finding.reasons)
        text = " ".join((finding.message, finding.detail, finding.advice, *told[0], *told[1]))
        for part in filter(None, (finding.message, finding.detail, finding.advice)):
            assert not re.search(r"^ |  | [,.]|``|\bNone\b|[^.]$", part), part
        for name in (finding.lock, *re.findall(r"`(.*?)`", text)):
            assert not re.search(r"[%|^'$@!?]|\.struct\b|\.element\b|\[\*|^_$|^…", name), name
            assert finding.rule == "suppression" or set(re.findall(r"\w+", name)) <= words, name


def test_a_module_and_a_method_that_sound_like_a_wait_group_count_no_sender():
    source = """package app
import "sync"
type Feed struct { mu sync.Mutex; closed bool; items chan int }
func (f *Feed) AddNote() {}
func (f *Feed) Close() { f.mu.Lock(); f.closed = true; close(f.items); f.mu.Unlock() }
func (f *Feed) Send() {
	f.mu.Lock()
	closed := f.closed
	f.mu.Unlock()
	f.AddNote()
	if !closed {
		f.items <- 1
	}
}
"""
    [found] = scan({"go.mod": "module syncer\n", "a.go": source}).findings
    assert (found.rule, found.severity) == ("stale-check", "warning")
