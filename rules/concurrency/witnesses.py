"""Looks for two parties that can really meet. `contexts` only tries to rule that out."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable

from rules.concurrency.contexts import Contexts, initialises_package, is_handler
from rules.ir.ops import Body
from rules.locksets.call_graph import Frame
from rules.symbols.program import Program


class Witnesses:
    def __init__(self, program: Program, contexts: Contexts) -> None:
        self._program, self._contexts = program, contexts

    def can_meet(self, body: Body, rivals: Iterable[Body]) -> bool:
        """A goroutine runs it and none of its rivals, and another runs a rival and not it.

        Where one goroutine does both, the program mostly orders them by means that can't be seen.
        A library's users may run any two of its functions at once.
        """
        if not self._program.is_in_a_command(body.file):
            return True
        mine = self._contexts.all_roots(body)
        others = [root for rival in rivals for root in self._contexts.all_roots(rival)]
        ours, theirs = {root.body for root in mine}, {root.body for root in others}
        # A library may call a method through an interface, but a function only if it is given it.
        is_opposed = any(
            root.body not in ours and (root.body.is_method or self._really_runs(root))
            for root in others
        )
        # Nothing orders a request against a lasting goroutine. What `main` runs too may be set-up.
        is_served = any(map(self._contexts.serves_requests, theirs - ours))
        is_served &= not any(map(self._contexts.is_main, ours))
        return is_opposed and any(
            self._really_runs(root)
            and (root.body not in theirs or (is_served and self._contexts.is_service(root)))
            for root in mine
        )

    def seldom_meet(self, body: Body, rivals: list[Body]) -> bool:
        """They can't be seen to meet, and no crowd of goroutines or of importers runs the rivals.

        The package at a module's root is a library, even if the module's own tools link it.
        """
        if body.is_importable and self._program.modules.is_root(posixpath.dirname(body.file)):
            return False
        roots = (root for rival in rivals for root in self._contexts.all_roots(rival))
        starts = (go for root in roots for go in root.started_by)
        is_crowded = any(self._contexts.fans_out(go) or is_handler(go) for go in starts)
        return not (is_crowded or self.can_meet(body, rivals))

    def has_another_runner(self, body: Body, rivals: Iterable[Body]) -> bool:
        """A goroutine that does not run it runs a rival."""
        mine = {root.body for root in self._contexts.all_roots(body)}
        theirs = (root for rival in rivals for root in self._contexts.all_roots(rival))
        return any(root.started_by and root.body not in mine for root in theirs)

    def runs_elsewhere(self, rival: Body, body: Body) -> bool:
        """Some goroutine, or some caller outside the tree, runs the rival and not the other."""
        mine = {root.body for root in self._contexts.all_roots(body)}
        return any(root.body not in mine for root in self._contexts.all_roots(rival))

    def can_be_joined(self, body: Body) -> bool:
        """A goroutine of the tree, or a library's, runs it."""
        roots = self._contexts.all_roots(body)
        return any(root.started_by or self._contexts.is_called_back(root.body) for root in roots)

    def only_initialises(self, body: Body) -> bool:
        """It runs only before `main` does."""
        return self.only_registers(body) and self._program.is_in_a_command(body.file)

    def only_registers(self, body: Body) -> bool:
        """Package initialisers call it, and nothing else in the tree does."""
        roots = self._contexts.all_roots(body)
        return bool(roots) and all(initialises_package(root.body) for root in roots)

    def is_left_to_main(self, body: Body) -> bool:
        """Its package is a command's, in which only `main` itself gets there."""
        roots = self._contexts.all_roots(body)
        is_main = len(roots) == 1 and self._contexts.is_main(roots[0].body)
        return is_main and self._program.is_in_a_command(body.file)

    def is_in_a_library(self, body: Body) -> bool:
        """Its package is there for code outside the tree."""
        return body.is_importable and not self._program.is_in_a_command(body.file)

    def is_idle(self, body: Body) -> bool:
        """Nothing in the tree runs it, and its package is no library for others."""
        roots = self._contexts.all_roots(body)
        return not self.is_in_a_library(body) and all(
            root.body is body and not self._really_runs(root) for root in roots
        )

    def _really_runs(self, root: Frame) -> bool:
        """In a command, a function that is merely exported does not."""
        contexts, body = self._contexts, root.body
        return bool(root.started_by) or contexts.is_called_back(body) or contexts.is_main(body)
