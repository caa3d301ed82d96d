"""The goroutines that can run a function, however many they are."""

from __future__ import annotations

from collections.abc import Iterator

from rules.checks.analysis import Analysis
from rules.concurrency.contexts import initialises_package
from rules.ir.ops import Body
from rules.locksets.call_graph import Frame
from rules.queries.answer import Runner


def runners_of(analysis: Analysis, body: Body) -> tuple[Runner, ...]:
    """Those that are started in the tree come first, and among them the nearest."""
    frames = analysis.contexts.all_roots(body)
    found = dict.fromkeys(runner for frame in frames for runner in _at_root(analysis, frame))
    started = {(runner.function, runner.path, runner.line) for runner in found if runner.started_by}
    told = (r for r in found if r.started_by or (r.function, r.path, r.line) not in started)
    return tuple(sorted(told, key=lambda runner: runner.kind in ("library", "outside")))


def _at_root(analysis: Analysis, frame: Frame) -> Iterator[Runner]:
    body, contexts = frame.body, analysis.contexts
    own = body.name, body.file, body.line
    for go in frame.started_by:
        starter, once = go.caller.body, contexts.runs_once(frame)
        if go.is_go:
            # The `go` of a closure has the line of its closing brace.
            line = body.line if body.parent is starter else go.call.line
            yield Runner("goroutine", body.name, starter.file, line, starter.name, once)
        else:
            yield Runner("callback", *own, go.call.text.rpartition(".")[2], once)
    if contexts.is_main(body):
        yield Runner("main", *own, once=True)
    elif initialises_package(body):
        yield Runner("init", *own, once=True)
    elif contexts.is_entry(frame):
        yield Runner("library" if contexts.is_called_back(body) else "outside", *own)
