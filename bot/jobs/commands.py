"""Carry out the slash commands of one comment."""

from __future__ import annotations

from typing import ClassVar

from bot.commands.parsing import Command
from bot.commands.request import Request
from bot.commands.running import run_commands
from bot.github.pulls import get_pull
from bot.jobs.installed import PullJob
from bot.services import Services
from bot.store.audit import AuditTrail


class RunCommands(PullJob):
    kind: ClassVar[str] = "run-commands"

    comment: int
    thread: int | None
    commands: tuple[Command, ...]
    """As the comment was first written: a later edit changes nothing."""

    def serve(self, services: Services, audit: AuditTrail) -> None:
        with self.rounds(services, audit) as rounds:
            pull = get_pull(rounds.repository, self.number)
            run_commands(
                self.commands, Request(rounds, pull, self.actor, self.comment, self.thread)
            )
