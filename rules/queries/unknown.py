"""What the analysis can't know about a line."""

from __future__ import annotations

from collections.abc import Iterator

from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.ir.ops import Body, Call
from rules.limits import MAX_STATES
from rules.syntax.nodes import Type

_BUILT_IN = frozenset({"complex", "imag", "max", "min", "print", "println", "real", "recover"})


def about_function(analysis: Analysis, body: Body) -> Iterator[str]:
    frames = analysis.graph.frames_of[body].values()
    if analysis.flows[body].too_complex:
        yield f"`{body.name}` has more than {MAX_STATES} lock states, and is not analysed."
    if body in analysis.effects.unsettled:
        yield f"`{body.name}` changes its locks through deep recursion, which is not followed."
    if lock := analysis.types.wrapped_lock(body.unit.key):
        yield f"A call of `{body.name}` counts as `{lock.name}` itself, so ask about its callers."
    is_called = any(frame.callers or frame.started_by for frame in frames)
    if body in analysis.graph.escapes or (body.parent and not is_called):
        subject = "This closure" if body.parent else f"`{body.name}`"
        yield f"{subject} is handed to code that can't be followed, which may hold other locks."


def about_calls(analysis: Analysis, body: Body, line: int, *, is_locked: bool) -> Iterator[str]:
    frames = analysis.graph.frames_of[body].values()
    edges = [edge for frame in frames for edge in (*frame.calls, *frame.starts)]
    unresolved, foreign = [], []
    for call in (call for call in body.calls if call.line == line and not call.implicit):
        targets = analysis.values.targets(call)
        if len(targets) > 1 and not any(edge.call is call for edge in edges):
            yield f"`{call.text}` can go to {len(targets)} functions, too many to follow."
        elif len(targets) > 1:
            among = (wording.function(target.body) for target in targets)
            yield f"`{call.text}` can go to {wording.listed(among, last='or')}."
        elif targets or _is_known(analysis, body, call):
            continue
        elif _package(analysis, call):
            foreign.append(call.text)
        else:
            unresolved.append(call.text)
    if unresolved:
        yield f"Where {_go(unresolved)} could not be resolved, so what happens there is not seen."
    if foreign and is_locked:
        yield f"{_go(foreign)} into a dependency, which is assumed neither to wait nor to lock."


def _go(calls: list[str]) -> str:
    return f"{wording.names(calls)} {'goes' if len(set(calls)) == 1 else 'go'}"


def _package(analysis: Analysis, call: Call) -> str:
    """The dependency that declares what is called, if one does."""
    behind = analysis.values.foreign_methods(call) if call.dispatch == "method" else iter(())
    package, colon, _ = next(behind, call.name).partition(":")
    return package if colon and package not in analysis.program.packages else ""


def _is_known(analysis: Analysis, body: Body, call: Call) -> bool:
    """The catalog lists the standard library's waits, so its other calls are known not to."""
    if call.dispatch == "value":
        is_declared = analysis.program.declared(call.text, body.unit.source)
        return call.text in _BUILT_IN and not is_declared
    frames = analysis.graph.frames_of[body].values()
    if any(wait.op is call for f in frames for _, wait in analysis.waiting.own.get(f, ())):
        return True
    package = _package(analysis, call)
    is_of_error = call.has_receiver and call.args[0].type == Type("named", "error")
    return is_of_error or (bool(package) and "." not in package.partition("/")[0])
