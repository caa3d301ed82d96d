"""More processes change how long an analysis takes, and nothing else."""

import os
import signal

import pytest

import rules
from rules.changes import runner, runs
from rules.changes.revision import Revision
from rules.checks import CHECKS
from rules.ir import units
from rules.runtime.forking import Aside, Tickets
from rules.syntax import loading
from tests.rules.harness import Tree, each_but_mostly_slow, review, scan, sides
from tests.rules.samples import SLEEPY
from tests.rules.test_caching import Memory
from tests.rules.test_properties import CHANGES, SOURCES

PADDING = {f"p{n}/a.go": SLEEPY + "\n" * n for n in range(4)}
SHARED_CACHE = Memory()


def always_fork(monkeypatch):
    """The second process gets every rule that can be shared, so that no race decides the test."""
    monkeypatch.setattr(runs, "_FUNCTIONS_WORTH_A_FORK", 0)
    monkeypatch.setattr(loading, "_BYTES_WORTH_A_FORK", 1)
    monkeypatch.setattr(units, "_BYTES_WORTH_A_FORK", range(10**9))
    for module in (runs, loading, units):
        monkeypatch.setattr(module, "usable_cores", lambda: 3)
    first, take = os.getpid(), Tickets.take
    monkeypatch.setattr(runner.Tickets, "take", lambda self: os.getpid() != first and take(self))


@each_but_mostly_slow("change", CHANGES)
def test_a_forked_review_equals_one_in_a_single_process(change, monkeypatch):
    base, head = ({"a.go": side, **PADDING} for side in sides(change.read_text()))
    expected, cache = (review(base, head), review(head, base)), Memory()
    always_fork(monkeypatch)
    cold = rules.review(Tree(base), Tree(head), cache=cache)
    assert (cold, rules.review(Tree(head), Tree(base), cache=cache)) == expected


def test_a_forked_scan_equals_one_in_a_single_process(monkeypatch):
    sources = {f"{name}/a.go": source for name, source in SOURCES.items()}
    expected = scan(sources)
    assert expected.suppressed
    assert any(finding.suggestion for finding in expected.findings)
    always_fork(monkeypatch)
    assert scan(sources) == expected


def test_progress_reaches_its_total(monkeypatch):
    always_fork(monkeypatch)
    told = []
    rules.scan(Tree(SLEEPY), progress=lambda *progress: told.append(progress))
    assert told[-1] == ("Checking", len(CHECKS), len(CHECKS))


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.rule.id)
def test_a_check_says_whether_it_asks_the_base(check):
    """One that did so unannounced could be run by a process that cannot reach the base."""
    tree, asked = Tree({f"{name}/a.go": source for name, source in SOURCES.items()}), []
    [files] = loading.Loader(SHARED_CACHE, None).load(tree, include_tests=False)
    revision = Revision(tree, files, rules.Options())
    revision.units = units.Units(SHARED_CACHE, None).of_one(revision.unbound)
    revision.base = lambda: asked.append(check)
    revision.records([check.rule.id])
    assert bool(asked) == check.asks_base


def take_all(tickets):
    return sum(iter(tickets.take, False))


def test_each_ticket_is_taken_once():
    tickets = Tickets(500)
    with Aside(tickets, fork=True) as aside:
        theirs = aside.ask(take_all)
        assert take_all(tickets) + theirs() == 500
    tickets.close()


def test_long_questions_and_answers_do_not_wait_for_each_other():
    with Aside("x", fork=True) as aside:
        answers = [aside.ask(str.__add__, "y" * 2**20) for _ in range(3)]
        assert [len(answer()) for answer in answers] == [2**20 + 1] * 3


def die(subject):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_forked_process_passes_on_its_errors_and_its_death():
    with Aside("text", fork=True) as aside:
        length, number = aside.ask(len), aside.ask(int)
        with pytest.raises(ValueError, match="text"):
            number()
        assert length() == 4
        with pytest.raises(ChildProcessError, match="killed"):
            aside.ask(die)()
