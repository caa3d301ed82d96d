"""Finds who stalls behind a wait under a lock.

A *victim* needs the lock, can run meanwhile, does no slow work under it, and does not want the
result of the wait. A lock whose other users are no victims exists to serialise that work.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from rules.blocking.waits import Wait
from rules.concurrency.contexts import Contexts
from rules.concurrency.crowds import Crowds
from rules.concurrency.lifecycle import Lifecycle
from rules.ir.ops import Body, Call
from rules.locksets.acquisitions import Acquisitions
from rules.locksets.call_graph import Frame
from rules.locksets.lock_order import LockOrder
from rules.locksets.reach import Reach, Route
from rules.locksets.state import Hold
from rules.pointers.identity import source_name
from rules.races.accesses import Access
from rules.races.sections import Sections
from rules.report import Waiter
from rules.thresholds import SLOW_SHARE_OF_A_SERIALISING_LOCK

_MOST_WAITERS = 50
_MOST_CALLS_TO_A_WAITER = 3


class User(NamedTuple):
    """A function that takes the lock, and what it does under it."""

    body: Body
    line: int
    read: bool
    waits: bool
    reads: frozenset[str]
    writes: frozenset[str]

    @property
    def is_getter(self) -> bool:
        return not self.writes and bool(self.body.result_types)


class Victims:
    def __init__(
        self,
        acquisitions: Acquisitions,
        waiting: Reach[Wait],
        sections: Sections,
        order: LockOrder,
        contexts: Contexts,
        crowds: Crowds,
        lifecycle: Lifecycle,
    ) -> None:
        self._acquisitions, self._waiting, self._sections = acquisitions, waiting, sections
        self._order, self._contexts, self._lifecycle = order, contexts, lifecycle
        self._crowds = crowds
        self._users = cache(self._users_of)
        self._getters_first = cache(self._users_with_getters_first)
        self._ranked = cache(self._ranked_waiters)
        self.has_getter = cache(self._has_getter)
        self.serialises = cache(self._serialises)

    def _users_of(self, cls: str) -> list[User]:
        found: dict[Body, User] = {}
        for frame, event, hold in self._acquisitions.of_class[cls]:
            body = frame.body
            if self._acquisitions.is_on_new_object(frame, hold, event.op):
                continue
            if body in found and (found[body].waits or not self._waits_under(frame, cls)):
                continue
            own = (s for s in self._sections.of(body) if s.lock.cls == cls and not s.is_call)
            accesses = [access for section in own for access in section.accesses]
            read = all(h.read for h in frame.flow.acquires.values() if h.lock.cls == hold.lock.cls)
            reads = frozenset(a.location.anchor for a in accesses if not a.write)
            writes = frozenset(a.location.anchor for a in accesses if a.write)
            found[body] = User(
                body, event.op.line, read, self._waits_under(frame, cls), reads, writes
            )
        return list(found.values())

    def _waits_under(self, frame: Frame, cls: str) -> bool:
        waiting = self._waiting
        waits = [wait for event, wait in waiting.own.get(frame, ()) if event.holding(cls)]
        for edge in frame.calls:
            waits += waiting.items(waiting.through(edge, cls, 1)) if edge.event.holding(cls) else ()
        return any(wait.frees != cls and not wait.is_brief for wait in waits)

    def of(self, hold: Hold, route: Route, *, has_result: bool) -> User | None:
        """A getter, if there is one."""
        cls, (frame, event) = hold.lock.cls, route.first
        own = (s for s in self._sections.of(frame.body) if s.op is hold.op)
        accesses = [access for section in own for access in section.accesses]
        used = {access.location.anchor for access in accesses}
        # What is written from the wait on is its result, and what it is called on is its handle.
        result = {
            access.location.anchor
            for access in accesses
            if has_result
            and access.write
            and not _only_counts(access)
            and (access.body is not frame.body or access.line >= event.op.line)
        }
        for op in (event.op, route.event.op):
            result.update(op.args[0].path if type(op) is Call and op.has_receiver else ())

        def is_victim(user: User) -> bool:
            if user.waits or user.body.unit is frame.body.unit or (user.read and hold.read):
                return False
            has_own_business = (user.reads - result) | (
                user.writes - (result if hold.read else used)
            )
            return (
                bool(has_own_business)
                and not (user.body.is_test_support or self._lifecycle.tears_down(user.body))
                and (
                    user.body.is_exported
                    or not self._contexts.sole_goroutine((user.body, frame.body))
                    or self._crowds.share(frame.body, hold.lock.path)
                )
            )

        return next(filter(is_victim, self._getters_first(cls)), None)

    def _users_with_getters_first(self, cls: str) -> list[User]:
        return sorted(self._users(cls), key=lambda user: not user.is_getter)

    def _has_getter(self, cls: str) -> bool:
        """Someone takes the lock only to answer with what it guards, and expects no delay."""
        quick = (user for user in self._users(cls) if user.is_getter and not user.waits)
        own = (s for user in quick for s in self._sections.of(user.body) if s.lock.cls == cls)
        return any(self._sections.answers_with(read) for s in own for read in s.accesses)

    def has_one_slow_user(self, cls: str) -> bool:
        return sum(user.waits for user in self._users(cls)) == 1

    def _serialises(self, cls: str) -> bool:
        """Whether most who take the lock to write keep it through some wait."""
        users = [user for user in self._users(cls) if not self._lifecycle.tears_down(user.body)]
        slow = sum(user.waits for user in users)
        return slow > 1 and slow > SLOW_SHARE_OF_A_SERIALISING_LOCK * len(users)

    def waiters(self, cls: str, holder: Frame, read: bool) -> list[Waiter]:
        """Everyone else who needs the lock, up to a number that nobody reads."""
        others = (
            waiter
            for user, waiter in self._ranked(cls)
            if user.body.unit is not holder.body.unit and not (read and user.read)
        )
        return [waiter for waiter, _ in zip(others, range(_MOST_WAITERS), strict=False)]

    def _ranked_waiters(self, cls: str) -> list[tuple[User, Waiter]]:
        """First those that hold another lock meanwhile, which then stalls too; then writers."""
        outer: dict[Body, str] = {}
        for held in sorted(self._order.held_around(cls)):
            for site in self._order.sites((held, cls)):
                route = None if site.doubt else self._order.route(site)
                if route and len(route.edges) <= _MOST_CALLS_TO_A_WAITER:
                    outer.setdefault(route.frame.body, source_name(held))
        users = {user.body.name: user for user in reversed(self._users(cls))}.values()
        return [
            (user, Waiter(user.body.name, user.body.file, user.line, outer.get(user.body)))
            for user in sorted(users, key=lambda u: (u.body not in outer, u.read, u.body.name))
        ]


def _only_counts(write: Access) -> bool:
    return write.stored is None and not write.through and not write.location.is_inside
