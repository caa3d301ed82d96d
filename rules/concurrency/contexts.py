"""Tells which goroutines can run each frame, and whether two frames can run at the same time."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain, filterfalse
from operator import attrgetter

from rules.ir.ops import Block, Body, Call, ChannelOp, Loop, Op, Path, Select, Test, communications
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.traversal import reachable
from rules.pointers.identity import Identity, is_field, is_visible_outside
from rules.thresholds import CONTEXTS_TOLD_APART

Roots = frozenset[Frame] | None
"""The frames at the bottom of the stacks that run a frame. None: too many to tell apart."""
_NO_ROOTS: frozenset[Frame] = frozenset()
_BODY = attrgetter("body")
_FRAMES_IN_KEPT_CLOSURES = 1_000_000
_ROOT_LISTS_KEPT = 1024


def initialises_package(body: Body) -> bool:
    return body.parent is None and body.stored_name.partition(".")[0] == "init"


def is_group_wait(op: Op) -> bool:
    return type(op) is Call and op.dispatch != "static" and op.name.endswith("Group.Wait")


class Contexts:
    """A root is a goroutine's first function, `main`, or one that code outside the tree calls."""

    def __init__(self, graph: CallGraph, identity: Identity) -> None:
        self._graph, self._identity = graph, identity
        self.serves_requests = graph.serves_requests
        self._callers, self._callees = cache(_ordinary_callers), cache(_callees)
        self._offspring = cache(_callees_and_goroutines)
        self.runs_once = cache(self._runs_once)
        self.is_service = cache(self._is_service)
        # Each closure can hold most of the program.
        closures_kept = max(_FRAMES_IN_KEPT_CLOSURES // (len(graph.frames) + 1), 8)
        self.called_from = lru_cache(closures_kept)(self._called_from)
        self.of = cache(self._roots_of_body)
        self.all_roots = lru_cache(_ROOT_LISTS_KEPT)(self._all_roots)
        self.reached_from = lru_cache(closures_kept)(self._reached_from)

    def is_entry(self, frame: Frame) -> bool:
        """Code that can't be seen calls it: a library, or a user of the package."""
        body = frame.body
        if body in self._graph.escapes:
            return True
        is_offered = body.is_exported or body.parent is not None or body.name == "main"
        is_offered |= body in self._graph.handed_out
        is_uncalled = not frame.callers and not frame.started_by
        return is_uncalled and (is_offered or self.serves_requests(body))

    @cached_property
    def _roots(self) -> dict[Frame, Roots]:
        roots: dict[Frame, Roots] = {
            frame: frozenset([frame])
            for frame in self._graph.frames
            if frame.started_by or self.is_entry(frame)
        }
        pending = deque(roots)
        while pending:
            frame = pending.popleft()
            for edge in frame.calls:
                known = roots.get(edge.callee, _NO_ROOTS)
                if known is not None and (wider := _union(known, roots[frame])) != known:
                    roots[edge.callee] = wider
                    pending.append(edge.callee)
        return roots

    def _roots_of_body(self, body: Body) -> Roots:
        roots: Roots = _NO_ROOTS
        for frame in self._graph.frames_of[body].values():
            roots = _union(roots, self._roots.get(frame, _NO_ROOTS))
        return roots

    def _all_roots(self, body: Body) -> list[Frame]:
        """However many there are, the nearest first. What only tests run is left out."""
        found = new = dict.fromkeys(self._graph.frames_of[body].values())
        while new:
            callers = chain.from_iterable(map(self._callers, new))
            new = dict.fromkeys(filterfalse(found.__contains__, callers))
            found |= new
        return list(filter(self._bottoms.__contains__, found))

    @cached_property
    def _bottoms(self) -> set[Frame]:
        frames = self._graph.frames
        return {
            f for f in frames if f.started_by or self.is_entry(f) or initialises_package(f.body)
        }

    def is_called_back(self, root: Body) -> bool:
        """It has been handed to code that can't be seen, and is not merely exported."""
        return root in self._graph.escapes or root.parent is not None or self.serves_requests(root)

    def is_route(self, go: Edge) -> bool:
        """It registers a handler with a router or a scheduler, which runs it once started."""
        is_of_a_router = "Handle" in go.call.name or go.call.name.endswith(".AddFunc")
        return is_handler(go) and (is_of_a_router or self.serves_requests(go.callee.body))

    def sole_goroutine(self, bodies: Iterable[Body]) -> Body | None:
        """The root of the one goroutine that runs all of them, if there is such a one.

        A library has more users than the tree's own `main`.
        """
        roots: Roots = _NO_ROOTS
        for body in bodies:
            own = self.of(body)
            is_of_library = body.unit.source.file.package != "main"
            is_open = is_of_library and own is not None and any(self.is_main(r.body) for r in own)
            roots = _union(roots, own) if own and not is_open else None
            if roots is None or len(roots) > 1:
                return None
        return next((root.body for root in roots or () if self.runs_once(root)), None)

    def goroutine_above(self, body: Body, besides: Body | None = None) -> Body | None:
        """The first function of some goroutine that is known to run it, and not the other."""
        roots = (self.of(body) or _NO_ROOTS) - ((besides and self.of(besides)) or _NO_ROOTS)
        started = (root.body for root in roots if root.started_by and not root.bound)
        return min(started, key=lambda root: root.key, default=None)

    def is_unused(self, body: Body) -> bool:
        """Nothing calls it, and nothing outside its module could."""
        frames = self._graph.frames_of[body].values()
        is_called = any(f.callers or f.started_by or self.is_entry(f) for f in frames)
        return not is_called and body.is_method

    def starts_of(self, body: Body) -> list[Edge]:
        return [go for frame in self._graph.frames_of[body].values() for go in frame.started_by]

    def _runs_once(self, root: Frame) -> bool:
        """Whether an object has one such goroutine at a time."""
        starts = root.started_by
        if not starts:
            return self.is_main(root.body)
        sites = {(go.caller.body, go.call) for go in starts}
        if len(sites) > len({starter for starter, _ in sites}) or root.body in self._graph.escapes:
            return False
        if any(map(self.fans_out, starts)) or any(map(is_handler, starts)):
            return False
        # A helper that starts whatever it is given does so as often as it is called.
        helped = (call for go in starts if go.caller.bound for call in go.caller.callers)
        if any(call.event.block.loop for call in helped):
            return False
        return all(self.is_main(go.caller.body) for go in starts) or self.is_service(root)

    def is_main(self, body: Body) -> bool:
        return body.name == "main" and body.parent is None

    def _is_service(self, root: Frame) -> bool:
        """It loops for as long as its object lives, so nobody starts it for each request."""
        near = [edge.callee for edge in root.calls if not edge.doubt]
        near += [edge.callee for frame in near for edge in frame.calls if not edge.doubt]
        bodies = {root.body, *(frame.body for frame in near)}
        calls = (*(go.call for go in root.started_by), *root.body.calls)
        catalog = self._identity.types.catalog
        return (
            any(map(loops_for_events, bodies))
            or any(self._asks_its_object(b, call) for b in bodies for call in _conditions(b))
            or any("repeats" in catalog[call.name].traits for call in calls if ":" in call.name)
        )

    def _asks_its_object(self, body: Body, call: Call) -> bool:
        """Its only argument is the receiver, a part of that, or a reader on top of a part."""
        top = body.unit.bodies[0]
        root = "".join(call.args[0].path[:1]) if len(call.args) == 1 and top.is_method else ""
        maker, _ = body.unit.results.get(root, (None, 0))
        if maker and "layers" in self._identity.types.catalog[maker.name].traits and maker.args:
            root = "".join(maker.args[0].path[:1])
        return bool(root) and root == top.params[0]

    def fans_out(self, go: Edge, shared: Path = ()) -> bool:
        """Whether a loop starts it again and again on one object, without waiting in between.

        `shared` names that object in the goroutine's terms; by default it is the receiver.
        """
        if go.event.block.loop and (shared := shared or self._receiver(go)):
            outer = self._identity.to_caller(shared, go.invocation)
            return bool(outer) and self.repeats(go, outer)
        return self.repeats(go, ())

    def crowds_in_on(self, go: Edge, edges: Sequence[Edge], holder: Path) -> bool:
        """A loop starts it again and again, and by these calls each run gets to one object."""
        if not (holder and self.fans_out(go)):
            return self.fans_out(go)
        for edge in reversed(edges):
            holder = holder and self._identity.to_caller(holder, edge.invocation)
        if not holder or not is_visible_outside(go.callee.body, holder):
            return False
        keys = [step.strip("[]") for step in holder[-1:] if not is_field(step)]
        return not any(
            self.differs_by_turn(go, name) for name in keys or holder[:1] * (len(holder) == 1)
        )

    def _receiver(self, go: Edge) -> Path:
        if go.call.has_receiver and not go.invocation.indirect:
            return (go.callee.body.params[0],)
        call = self.wrapped_by(go.callee.body)
        return call.args[0].path if call and len(call.args[0].path) == 1 else ()

    def wrapped_by(self, closure: Body) -> Call | None:
        """The method call in `go func() { defer wg.Done(); conn.serve() }()`."""
        calls = self._identity.work(closure) if closure.parent and not closure.has_locks else ()
        match [call for call in calls if call.name != "sync:WaitGroup.Done"]:
            case [Call(dispatch="static", has_receiver=True, mode="now") as call]:
                return call if len(closure.blocks) == 1 else None
        return None

    def repeats(self, edge: Edge, same: Path) -> bool:
        """A loop makes the call at each turn, waits for nothing, and leaves `same` as it is."""
        loop, caller = edge.event.block.loop, edge.caller.body
        if loop is None or loop.count == 1:
            return False
        if same and (not all(map(is_field, same[1:])) or _is_set_in(loop, caller, same[0])):
            return False
        blocks = [block for block in caller.blocks if is_inside(block.loop, loop)]
        goes_on = any(target in blocks for target, _, _ in edge.event.block.exits)
        return goes_on and not any(self._joins(op, edge) for b in blocks for op in b.ops)

    def _joins(self, op: Op, go: Edge) -> bool:
        """It waits for the goroutine, or for the only slot, which the last one gives back."""
        capacity = self._identity.values.capacity
        return is_group_wait(op) or any(
            (capacity(case.channel) or 0) <= 1
            if case.action == "send"
            else case.action == "receive" and op.line > go.call.line
            for case in communications(op)
        )

    def shares_local(self, go: Edge, variable: str) -> bool:
        """A loop starts it again and again, and declares the variable outside."""
        starter, loop = go.caller.body, go.event.block.loop
        if loop is None or variable not in starter.locals or not self.fans_out(go):
            return False
        ops = (op for block in starter.blocks if is_inside(block.loop, loop) for op in block.ops)
        return all(getattr(op, "variable", "") != variable for op in ops)

    def differs_by_turn(self, go: Edge, variable: str) -> bool:
        """Each goroutine from a loop gets, or captures, another value under this name."""
        params, loop = go.callee.body.params, go.event.block.loop
        given = dict(zip(params, go.call.args, strict=False)).get(variable)
        names = {*given.path[:1], *(s[1:-1] for s in given.path[1:])} if given else {variable}
        return loop is not None and any(_is_set_in(loop, go.caller.body, n) for n in names if n)

    def _reached_from(self, root: Body) -> frozenset[Body]:
        """What a goroutine, or one that it starts, can run."""
        return frozenset(
            map(_BODY, reachable(self._graph.frames_of[root].values(), self._offspring))
        )

    def _called_from(self, top: Body) -> frozenset[Body]:
        return frozenset(map(_BODY, reachable(self._graph.frames_of[top].values(), self._callees)))


def _union(a: Roots, b: Roots) -> Roots:
    return None if a is None or b is None or len(a | b) > CONTEXTS_TOLD_APART else a | b


def _callees(frame: Frame) -> tuple[Frame, ...]:
    return tuple({edge.callee for edge in frame.calls})


def _callees_and_goroutines(frame: Frame) -> tuple[Frame, ...]:
    return tuple({edge.callee for edge in (*frame.calls, *frame.starts)})


def _ordinary_callers(frame: Frame) -> list[Frame]:
    callers = dict.fromkeys(edge.caller for edge in frame.callers)
    return [caller for caller in callers if not caller.body.is_test_support]


def is_handler(go: Edge) -> bool:
    """A library runs it whenever something happens, unlike a group's `Go`."""
    return go.invocation.indirect and not go.is_go and "Group." not in go.call.name


def loops_for_events(body: Body) -> bool:
    """It has a loop that only a channel, a cancellation or a jump can end."""
    return any(
        all(is_inside(target.loop, loop) for target, _, _ in head.exits)
        or any(type(op) is Call and op.name == "context:Context.Err" for op in head.ops)
        or any(
            type(op) in (ChannelOp, Select) for b in body.blocks if b.loop is loop for op in b.ops
        )
        for loop, head in _loop_heads(body)
    )


def _conditions(body: Body) -> Iterator[Call]:
    """The calls that say whether an outermost loop goes on, as in `for scanner.Scan()`."""
    for test in (head.ops[-1] for loop, head in _loop_heads(body) if head.ops and not loop.outer):
        uses = test.uses if type(test) is Test else ()
        yield from (asked for asked in uses[:1] if type(asked) is Call and asked.has_receiver)
        if type(test) is Test and uses and type(call := uses[-1]) is Call:
            is_atomic = call.name.startswith("sync/atomic:")
            yield from [call] * (is_atomic or not test.key.startswith("( "))


def _loop_heads(body: Body) -> Iterable[tuple[Loop, Block]]:
    return {block.loop: block for block in reversed(body.blocks) if block.loop}.items()


def is_inside(inner: Loop | None, outer: Loop) -> bool:
    return inner is not None and (inner is outer or is_inside(inner.outer, outer))


def _is_set_in(loop: Loop, body: Body, root: str) -> bool:
    """Whether each turn has another object under this name."""
    if root in body.unit.reassigned:
        return True
    ops = (op for block in body.blocks if is_inside(block.loop, loop) for op in block.ops)
    return any(
        root in (getattr(op, "variable", ""), getattr(op, "result", ""))
        or (root[0] == "%" and getattr(getattr(op, "value", None), "path", ()) == (root,))
        for op in ops
    )
