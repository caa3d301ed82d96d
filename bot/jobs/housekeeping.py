"""What a worker does between jobs: ask for missed deliveries, and keep things from growing."""

from __future__ import annotations

import threading
from datetime import UTC, datetime, timedelta

import structlog
from dbos import DBOS

from bot.jobs import redelivery
from bot.jobs.removal import forget_removed
from bot.services import Services
from bot.store import chores, excerpts, heartbeats

_ROUND = timedelta(minutes=2)
_PRUNE_EVERY = timedelta(hours=1)
_FINISHED_JOBS_KEPT = timedelta(days=1)
_BATCH = 500

log = structlog.get_logger(__name__)


def keep_house(services: Services, stopped: threading.Event) -> None:
    just_started = True
    while not stopped.is_set():
        for chore in (_redeliver, _prune, _forget_removed, _trim_clones):
            try:
                chore(services, just_started)
            except Exception as error:
                if not stopped.is_set():
                    log.warning("chore failed", chore=chore.__name__.strip("_"), cause=str(error))
        just_started = False
        stopped.wait(_ROUND.total_seconds())


def _redeliver(services: Services, just_started: bool) -> None:
    if chores.claim(services.database, redelivery.CHORE, timedelta() if just_started else _ROUND):
        redelivery.ask_for_missed_deliveries(services, at_once=just_started)


def _prune(services: Services, just_started: bool) -> None:
    if not chores.claim(services.database, "prune", timedelta() if just_started else _PRUNE_EVERY):
        return
    excerpts.expire(services.database, timedelta(days=services.settings.excerpt_days))
    heartbeats.forget_the_dead(services.database)
    while finished := DBOS.list_workflows(
        status=["SUCCESS", "CANCELLED"],
        completed_before=(datetime.now(UTC) - _FINISHED_JOBS_KEPT).isoformat(),
        limit=_BATCH,
        load_input=False,
        load_output=False,
    ):
        DBOS.delete_workflows([workflow.workflow_id for workflow in finished])


def _forget_removed(services: Services, _just_started: bool) -> None:
    forget_removed(services.database, services.clones)


def _trim_clones(services: Services, _just_started: bool) -> None:
    """Every worker does this one, since each may have a disk of its own."""
    settings = services.settings
    services.clones.trim(settings.clone_cache_mib * 2**20, settings.analysis_seconds + 60)
