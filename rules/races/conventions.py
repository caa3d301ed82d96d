"""What makes a race unlikely to happen or to matter, without proving that it can't."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import chain as chain_of

from rules import grounds
from rules.concurrency.contexts import Contexts, is_group_wait, loops_for_events
from rules.concurrency.happens_before import HappensBefore, Point
from rules.concurrency.joins import Joins
from rules.concurrency.lifecycle import Lifecycle
from rules.concurrency.signal_ends import ONCE_CALLS
from rules.concurrency.witnesses import Witnesses
from rules.concurrency.workers import Workers
from rules.ir.control_flow import is_deferred
from rules.ir.ops import Assign, Body, ChannelOp, LockOp, MemoryOp, Op, Path, Select
from rules.locksets.call_graph import CallGraph
from rules.pointers.identity import is_hidden, source_name
from rules.races.accesses import Access, Location
from rules.races.conflicts import Conflicts
from rules.races.first_runs import FirstRuns
from rules.races.guards import Guards
from rules.races.initialisers import Initialisers
from rules.races.makers import Makers, cleans_up_after_failing
from rules.races.protection import Chain
from rules.races.protocols import Protocols, sets_a_state
from rules.symbols.types import owner
from rules.thresholds import BARE_WAYS_WEIGHED, CALLS_BELOW_A_GUARD
from rules.verdicts import Citation

# The standard library's interfaces fix these names.
_SORTING = frozenset({"Len", "Less", "Swap"})
_DECODING = frozenset(
    {"UnmarshalJSON", "UnmarshalText", "UnmarshalBinary", "UnmarshalXML", "UnmarshalYAML"}
)


class Conventions:
    def __init__(
        self,
        guards: Guards,
        graph: CallGraph,
        contexts: Contexts,
        lifecycle: Lifecycle,
        order: HappensBefore,
        witnesses: Witnesses,
        workers: Workers,
        joins: Joins,
        protocols: Protocols,
        makers: Makers,
        first_runs: FirstRuns,
        conflicts: Conflicts,
        initialisers: Initialisers,
    ) -> None:
        self._initialisers = initialisers
        self._guards, self._graph, self._order = guards, graph, order
        self._contexts, self._lifecycle, self._witnesses = contexts, lifecycle, witnesses
        self._workers, self._protocols, self._makers = workers, protocols, makers
        self._conflicts, self._joins, self._first_runs = conflicts, joins, first_runs
        self._is_incidental = cache(self._is_locked_by_chance)

    def whoever_wrote_it(
        self, access: Access, cls: str, chain: Chain, blamed: tuple[Body, int], rivals: list[Access]
    ) -> Iterator[Citation]:
        """What holds even where the authors once thought that the lock was needed."""
        signs = (
            (grounds.TEST_DOUBLE, access.body.is_test_support or blamed[0].is_test_support),
            (grounds.HELD_UNSEEN, self._may_be_held_unseen(access, cls, chain)),
            (grounds.LOCKED_ON_A_CONDITION, self._is_optional(chain)),
            (grounds.OUTSIDE_THE_FORK, self._is_outside_the_fork(access, cls, rivals)),
            (grounds.IDLE_WORKERS, self._makers.has_idle_rivals(access, chain, rivals)),
            (grounds.MADE_BY_WORKERS, self._makers.are_of_its_making(access, rivals)),
            (grounds.FILLED_BY_WORKERS, self._makers.is_filled_by_workers(access, chain, rivals)),
            (grounds.RUN_BY_INIT, self._witnesses.only_initialises(access.body)),
            (grounds.IDLE_SETTER, self._has_only_idle_setters(access, rivals)),
            (grounds.CLAIMED, self._gets_there_once(access, cls, chain, rivals)),
            (grounds.WRITERS_JOINED, self._always_follows_its_writers(access, cls, rivals)),
            (grounds.HELD_BY_STARTER, self._is_awaited_under(access, chain, cls)),
            (grounds.INCIDENTAL_LOCK, self._is_incidental(access.location, cls, access.body.file)),
        )
        found = [ground for ground, holds in signs if holds]
        found += self._protocols.kept_by(access, cls, chain, rivals)
        return (ground.at(*blamed, lock=source_name(cls)) for ground in found)

    def against(
        self, access: Access, cls: str, chain: Chain, blamed: tuple[Body, int], rivals: list[Access]
    ) -> Iterator[Citation]:
        body, location = blamed[0], access.location
        yield from self.whoever_wrote_it(access, cls, chain, blamed, rivals)
        signs = (
            (grounds.RUNS_A_CALLBACK, _only_runs_a_callback(chain, blamed)),
            (grounds.CALLED_BY_LIBRARY, self._serves_a_library(body)),
            (grounds.OTHER_STORAGE, self._may_be_other_storage(access, rivals)),
            (
                grounds.OWN_ELEMENT,
                location.is_local and location.elements and self._guards.is_slice(location),
            ),
            (grounds.WRITERS_JOINED, self._follows_a_join(access, chain, rivals)),
            (grounds.PUBLISHED, self._is_published(access, chain, rivals)),
            (grounds.ANNOUNCED, self._is_announced(access, chain, rivals)),
            (grounds.AWAITED_BY_MAKER, self._first_runs.is_awaited_by_its_maker(access, rivals)),
            (grounds.ONLY_COUNTED, _only_counts(access)),
            (
                grounds.JUST_MADE,
                self._makers.is_just_made(access, chain) or cleans_up_after_failing(chain),
            ),
            (grounds.FILLED_ONCE, self._initialisers.takes_for_granted(access, rivals)),
            (grounds.DRAFT, self._makers.is_of_a_draft(access)),
            (grounds.SPENT_BY_MAKER, self._is_spent_by_its_maker(access, cls, chain)),
            (grounds.PUBLIC_FIELD, self._is_offered_without(access, cls)),
            (grounds.PEEK, self._is_peek(access, cls)),
        )
        yield from (ground.at(*blamed, lock=source_name(cls)) for ground, holds in signs if holds)
        if not location.is_local:
            if self._is_written_by_init(access, cls, rivals):
                yield grounds.WRITTEN_BY_INIT.at(rivals[0].body, rivals[0].line)
            if self._does_all_the_writing(access, cls, chain, rivals):
                yield grounds.OWN_WRITING.at(rivals[0].body, rivals[0].line)
            yield from self._by_lifecycle(access, blamed, rivals)

    def _is_outside_the_fork(self, access: Access, cls: str, rivals: list[Access]) -> bool:
        locked = self._guards.locked(access.location, (cls,))
        others = (other.body for other in chain_of(locked, rivals))
        return self._workers.are_joined_around(Point(access.body, access.op), others)

    def _gets_there_once(
        self, access: Access, cls: str, chain: Chain, rivals: list[Access]
    ) -> bool:
        """It has won a flag of its object for good, which its rivals would have to win too."""
        won = self._order.flags_won(Point(access.body, access.op, chain.edges, chain.started))
        won = {flag for flag in won if self._guards.types.is_beside(flag.field, cls)}
        is_crowded = chain.started is not None or len(self._contexts.starts_of(access.body)) > 0
        theirs = (Point(rival.body, rival.op) for rival in rivals if rival is not access)
        is_in_line = not (is_crowded or any(self._contexts.goroutine_above(r.body) for r in rivals))
        return bool(won) and is_in_line and all(won & self._order.flags_won(p) for p in theirs)

    def _is_written_by_init(self, access: Access, cls: str, rivals: list[Access]) -> bool:
        """A library's users may register later, if any of its readers reckons with that."""
        writers, witnesses = {rival.body for rival in rivals}, self._witnesses
        locked = self._guards.locked(access.location, (cls,))
        is_registry = not (access.write or access.holder) and all(a.body in writers for a in locked)
        return all(
            map(witnesses.only_registers if is_registry else witnesses.only_initialises, writers)
        )

    def _is_spent_by_its_maker(self, access: Access, cls: str, chain: Chain) -> bool:
        is_once = any(edge.call.name in ONCE_CALLS for edge in chain.edges[-1:])
        return is_once and self._guards.protection(access, cls).constructed

    def _has_only_idle_setters(self, access: Access, rivals: list[Access]) -> bool:
        writes = [access] if access.write else rivals
        return all(
            stores_parameter(write)
            and not self._guards.work(write.body)
            and self._witnesses.is_idle(write.body)
            for write in writes
        )

    def _is_offered_without(self, access: Access, cls: str) -> bool:
        """Another package reads a plain field, and has no way to take its lock."""
        is_foreign = access.body.unit.source.package != cls.partition(":")[0]
        is_out_of_reach = is_hidden(cls) and cls not in self._guards.protections.offered
        is_plain = not (
            access.write or access.getter or access.through or access.location.is_inside
        )
        return is_foreign and is_out_of_reach and is_plain

    def _is_published(self, access: Access, chain: Chain, rivals: list[Access]) -> bool:
        here = Point(access.body, access.op, chain.edges, chain.started)
        return not (access.write or access.location.elements) and all(
            sets_up(rival)
            and not self._is_refreshed(rival)
            and (self._order.sees_a_flag_of(rival.body, here) or self._sees_settled(access, rival))
            for rival in rivals
        )

    def _is_refreshed(self, write: Access) -> bool:
        """A loop that waits for events makes this write at every turn."""
        frames = self._graph.frames_of[write.body].values()
        calls = (edge for frame in frames for edge in frame.callers if edge.event.block.loop)
        return not write.events[0].block.tests and any(
            loops_for_events(edge.caller.body) and not edge.event.block.tests for edge in calls
        )

    def _is_announced(self, access: Access, chain: Chain, rivals: list[Access]) -> bool:
        here = Point(access.body, access.op, chain.edges, chain.started)
        announces = self._first_runs.is_announced
        others = [rival for rival in rivals if rival.body is not access.body]
        return bool(others) and all(
            (len(others) == len(rivals) and announces(rival, here))
            or announces(access, Point(rival.body, rival.op))
            for rival in others
        )

    def _sees_settled(self, access: Access, write: Access) -> bool:
        """It has first looked at a state that the writer both tests and moves on."""
        flags = self._order.flags
        states = flags.tested_before(access.body, access.events[0].block)
        states &= flags.tested_before(write.body, write.events[0].block)
        moves = (op for op in write.body.ops() if type(op) is MemoryOp and sets_a_state(op))
        return any(op.path[-1] in states - {access.location.anchor} for op in moves)

    def _by_lifecycle(
        self, access: Access, blamed: tuple[Body, int], rivals: list[Access]
    ) -> Iterator[Citation]:
        lifecycle, location = self._lifecycle, access.location
        writes = self._guards.live_writes(location)
        is_count = any(write.stored is None for write in writes) and not location.elements
        if not is_count and all(map(self._guards.is_only_for_construction, writes)):
            yield grounds.WRITTEN_AT_START.at(rivals[0].body, rivals[0].line)
        if self._initialisers.is_setting_up(*blamed):
            yield grounds.INITIALISES.at(*blamed)
        is_map = location.elements and self._guards.is_map(location)
        # A race on a map ends the process, so its shutdown must have waited for some goroutines.
        is_ending = lifecycle.tears_down(blamed[0]) and blamed[0].parent is None
        if is_ending and (not is_map or self._order.follows_a_join(Point(access.body, access.op))):
            yield grounds.DURING_TEARDOWN.at(*blamed)
        if is_map:
            return
        if lifecycle.starts_up(blamed[0]) and (not access.write or sets_up(access)):
            yield grounds.DURING_START.at(*blamed)
        if access.write:
            return
        first = rivals[0].body, rivals[0].line
        if all(sets_up(write) and lifecycle.starts_up(write.body) for write in rivals):
            yield grounds.WRITTEN_AT_START.at(*first)
        if all(map(stores_parameter, rivals)) and self._is_a_hook(access, rivals):
            yield grounds.HOOK.at(*first)

    def _is_a_hook(self, access: Access, setters: list[Access]) -> bool:
        """A function; or an interface, such as a logger, whose setters leave the old one alone."""
        shape = self._guards.shape(access.location)
        receivers = (call.args[0] for call in access.body.calls if call.dispatch == "method")
        is_service = shape in ("interface", "foreign") and not access.location.is_inside
        is_service &= any(receiver.path == access.path for receiver in receivers)
        reads = (use for use in self._guards.live(access.location) if not use.write)
        of_the_old = (r.body is w.body and r.line < w.line for r in reads for w in setters)
        return shape == "func" or (is_service and not any(of_the_old))

    def _does_all_the_writing(
        self, access: Access, cls: str, chain: Chain, rivals: list[Access]
    ) -> bool:
        """One that locks for its own write expects to be called from several goroutines."""
        go = chain.started
        is_crowded = go and self._contexts.crowds_in_on(go, chain.edges, access.holder)
        is_crowded = is_crowded or access.is_atomic
        if chain.sharing or is_crowded or any(rival.body is access.body for rival in rivals):
            return False
        is_entry = access.body.is_exported and not chain.edges and not loops_for_events(access.body)
        if is_entry and not any(map(sets_up, rivals)):
            return False
        below = self._contexts.called_from(chain.top(access.body))
        is_root = self._contexts.is_main(chain.top(access.body))
        writers = [rival.body for rival in rivals]
        if is_root or not below.issuperset(writers):
            return False
        # A write behind a test may fill the state once, before any of the runs reads it.
        locked = (rival for rival in rivals if self._guards.is_write_locked(rival, cls))
        always = (rival for rival in locked if not rival.events[0].block.tests)
        if any(self._conflicts.are_of_two_runs(access, rival) for rival in always):
            return False
        return not self._witnesses.has_another_runner(chain.top(access.body), writers)

    def _may_be_held_unseen(self, access: Access, cls: str, chain: Chain) -> bool:
        protections = self._guards.protections
        is_promised = cls in protections.promised.get(access.body, ())
        comes_from_outside = not chain.started and (not chain.edges or cls in protections.offered)
        guard = self._guards.guard(access.location)
        is_lent = not self._guards.lent.isdisjoint(guard.classes if guard else (cls,))
        stops = [(access.body, access.line), *((e.caller.body, e.call.line) for e in chain.edges)]
        is_yielded_to = any(self._runs_inside_an_iterator(*stop, cls) for stop in stops)
        is_bracketed = any(self._lies_between_hooks(body, cls) for body, _ in stops)
        is_lent |= not chain.edges and self._makers.is_of_a_locked_view(access, cls)
        if protections.is_held_by_middleware(cls):
            is_lent |= any(self._graph.serves_requests(body) for body, _ in stops)
        return is_lent or is_yielded_to or is_bracketed or (is_promised and comes_from_outside)

    def _lies_between_hooks(self, body: Body, cls: str) -> bool:
        """Of the callbacks that it is made with, one only takes the lock and one releases it."""
        flows, closures = self._guards.protections.flows, body.unit.bodies if body.parent else ()
        hooks = [flows[b] for b in closures if b.parent is body.parent and b is not body]
        outcomes = (outcome for hook in hooks if not hook.releases for outcome in hook.outcomes)
        is_taken = any(lock.cls == cls for outcome in outcomes for lock, _ in outcome.acquired)
        is_given = all(
            edge.caller.body is not body.parent
            for hook in hooks
            for frame in self._graph.frames_of[hook.body].values()
            for edge in frame.callers
        )
        return is_taken and is_given and any(cls in hook.expects for hook in hooks)

    def _runs_inside_an_iterator(self, body: Body, line: int, cls: str) -> bool:
        """It is in a loop over a function that holds the lock. A closure stands for that loop."""
        closures = (other for other in body.unit.bodies if other.parent is body)
        loops = (other for other in closures if other.line <= line <= other.end and other.variadic)
        frames = (frame for loop in loops for frame in self._graph.frames_of[loop].values())
        return any(self._guards.protections.may_hold(frame, cls) for frame in frames)

    def _is_optional(self, chain: Chain) -> bool:
        """The lock is skipped on a flag, or on a condition that the access may depend on too."""
        if chain.sometimes is None:
            return False
        body, event, hold = chain.sometimes
        if type(hold.op) is LockOp and hold.op.action == "try":
            return False
        taking = (e for e in self._guards.protections.flows[body].events if e.op is hold.op)
        block = next(taking, event).block
        tests = block.tests
        words = [word for test, _ in tests[-1:] for word in test.key.split()]
        # `if next != current { current = next; current.Lock() }` skips only a lock that is held.
        assigned = (op for op in block.ops if type(op) is Assign)
        is_on_data = words[:1] == ["("] and {op.variable for op in assigned}.isdisjoint(words)
        return not (is_on_data and set(event.block.tests) <= set(tests[:-1]))

    def _follows_a_join(self, access: Access, chain: Chain, rivals: list[Access]) -> bool:
        """Some wait comes first; or the function, or the one that defers it, joins its own."""
        body, line = access.body, access.line
        is_later = (access.location.is_local or not chain.started) and self._order.follows_a_join(
            Point(body, access.op, chain.edges)
        )
        if is_later and any(self._witnesses.can_be_joined(rival.body) for rival in rivals):
            return True
        if any(self._has_ended(e.caller.body, e.call.line, access, rivals) for e in chain.edges):
            return True
        if body.parent and not self._contexts.starts_of(body):
            edges = (e for f in self._graph.frames_of[body].values() for e in f.callers)
            if any(edge.call.mode == "defer" for edge in edges):
                line, body = body.parent.end, body.parent
        is_starter = any(frame.starts for frame in self._graph.frames_of[body].values())
        is_awaited = any(is_group_wait(call) and call.line <= line for call in body.calls)
        return is_starter and (is_awaited or self._has_ended(body, line, access, rivals))

    def _always_follows_its_writers(self, access: Access, cls: str, rivals: list[Access]) -> bool:
        """The function has collected them, or a caller has on every way to it."""
        if self._has_ended(access.body, access.line, access, rivals):
            return True
        ways = self._guards.protection(access, cls).bare
        return 0 < len(ways) < BARE_WAYS_WEIGHED and all(
            any(self._has_ended(e.caller.body, e.call.line, access, rivals) for e in way.edges)
            for way in ways
        )

    def _has_ended(self, body: Body, line: int, access: Access, rivals: list[Access]) -> bool:
        """The function has collected goroutines, and they are the ones that run the rivals."""
        others = (rival.body for rival in rivals if rival.body is not access.body)
        return self._joins.have_ended([(body, line)], others)

    def _is_awaited_under(self, access: Access, chain: Chain, cls: str) -> bool:
        """A closure has yet to signal its starter, which keeps the lock and waits on a channel."""
        go, closure, protections = chain.started, chain.top(access.body), self._guards.protections
        if go is None or closure.parent is not go.caller.body:
            return False
        line = chain.edges[0].call.line if chain.edges else access.line
        earlier = (op for op in closure.ops() if op.line < line and not is_deferred(op))
        if any(type(op) is ChannelOp and op.action != "receive" for op in earlier):
            return False
        events = protections.in_the_same_hold(go.caller, go.event, cls, write=access.write)
        later = (event.op for event in events if event.op.line > go.call.line)
        # A select can end first, on another case, and a write that outlives the hold does harm.
        return any(_receives(op) for op in later if not (access.write and type(op) is Select))

    def _serves_a_library(self, body: Body) -> bool:
        name = body.name.rpartition(".")[2]
        is_sortable = _SORTING.issubset(self._guards.types.method_names(owner(body.unit.key)))
        return (name in _SORTING and is_sortable) or name in _DECODING

    def _is_locked_by_chance(self, location: Location, cls: str, file: str) -> bool:
        writes = self._guards.live_writes(location)
        locked = [write for write in writes if self._guards.protection(write, cls).locked] or writes
        if all(not w.body.unit.source.in_usual_build and w.body.file != file for w in locked):
            return True
        chains = [chain for write in writes for chain in self._guards.protection(write, cls).locked]
        return bool(chains) and all(len(c.edges) > CALLS_BELOW_A_GUARD for c in chains)

    def _may_be_other_storage(self, access: Access, rivals: list[Access]) -> bool:
        """A callee's footprint names a field, but not the way to the object that has it."""
        if not access.location.inner:
            return False
        deep = [use.through for use in (access, *rivals) if use.through]
        is_behind_pointer = self._guards.types.declared_type(access.location.anchor).kind != "named"
        return is_behind_pointer and len(deep) > len(rivals)

    def _is_peek(self, access: Access, cls: str) -> bool:
        """A nil check only spares the lock when there is nothing to look at under it."""
        flow = self._guards.protections.flows[access.body]
        is_set = {(test, True) for test in access.tests if test.nil_check}
        events = [e for e in flow.events if not is_set.isdisjoint(e.block.tests[-1:])]
        holds = [flow.acquires[event.op] for event in events if event.op in flow.acquires]
        frames = self._graph.frames_of[access.body].values() if events else ()
        calls = (edge for frame in frames for edge in frame.calls if edge.event in events)
        helpers = {self._guards.forwarders.worker(e.callee.body) for e in calls if not e.doubt}
        is_list = self._guards.shape(access.location) == "slice"
        theirs = (use for use in self._guards.live(access.location) if use.body in helpers)
        again = (use for use in theirs if is_list or any(test.nil_check for test in use.tests))
        return any(h.lock.cls == cls for h in holds) or any(u.events[0].holding(cls) for u in again)


def _only_runs_a_callback(chain: Chain, blamed: tuple[Body, int]) -> bool:
    """The blame has passed over the callback itself, so that also runs under the lock."""
    calls = (edge.call for edge in chain.edges if (edge.caller.body, edge.call.line) == blamed)
    return any(call.callee and call.callee.variable in blamed[0].params for call in calls)


def _receives(op: Op) -> bool:
    if type(op) is Select:
        return not op.has_default and any(map(_receives, op.cases))
    return type(op) is ChannelOp and op.action == "receive"


def _only_counts(access: Access) -> bool:
    """It takes a map's size in passing. An accessor that returns the size is not excused."""
    return type(access.op) is MemoryOp and access.op.counts and bool(access.body.calls)


def builds_on_itself(write: Access) -> bool:
    return any(getattr(use, "path", None) == write.path for use in write.op.uses)


def sets_up(write: Access) -> bool:
    """It stores something that does not build on what was there, and is not the end of it."""
    value, builds_on = write.stored, builds_on_itself(write)
    builds_on |= value is not None and value.backed_by == write.path
    is_renewed = value is not None and value.truth and _closes(write.body, write.path)
    builds_on |= bool(is_renewed)
    return value is not None and not builds_on and not write.location.elements


def _closes(body: Body, channel: Path) -> bool:
    return any(
        type(op) is ChannelOp and op.action == "close" and op.channel.path == channel
        for op in body.ops()
    )


def stores_parameter(write: Access) -> bool:
    return write.stored is not None and write.stored.variable in write.body.params
