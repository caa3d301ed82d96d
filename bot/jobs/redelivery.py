"""Asks GitHub for the deliveries that failed, which it never sends again by itself."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from itertools import takewhile

import structlog

from bot.errors import LocksightError
from bot.github.deliveries import DeliveryAttempt, list_attempts, redeliver
from bot.jobs.pausing import heeding_pauses
from bot.services import Services
from bot.store import audit, chores, pauses

CHORE = "redelivery"
_KEPT_BY_GITHUB = timedelta(days=3)
_KEPT_BY_ENTERPRISE_SERVER = timedelta(days=7)
# An attempt can show up in GitHub's list some minutes after its time.
_OVERLAP = timedelta(minutes=10)
_FIRST_PAUSE = timedelta(minutes=1)
_LONGEST_PAUSE = timedelta(hours=1)
# GitHub allows 180 writes a minute.
_MOST_IN_A_ROUND = 150
_REFUSED_FOR_GOOD = (400, 413)

log = structlog.get_logger(__name__)


def ask_for_missed_deliveries(services: Services, *, at_once: bool = False) -> None:
    """`at_once` skips the growing pause between two requests for one delivery."""
    now = datetime.now(UTC)
    is_enterprise_server = services.settings.github_api_url.endswith("/api/v3")
    horizon = now - (_KEPT_BY_ENTERPRISE_SERVER if is_enterprise_server else _KEPT_BY_GITHUB)
    since = max(chores.done_until(services.database, CHORE) or horizon, horizon)
    with heeding_pauses(services.database, pauses.THE_APP), services.github.api() as api:
        by_guid: dict[str, list[DeliveryAttempt]] = {}
        for attempt in takewhile(lambda each: each.delivered_at >= since, list_attempts(api)):
            by_guid.setdefault(attempt.guid, []).append(attempt)
        missed = [tries for tries in reversed(by_guid.values()) if _is_missed(services, tries)]
        due = [tries[0] for tries in missed if at_once or _is_due(tries, now)]
        for attempt in due[:_MOST_IN_A_ROUND]:
            try:
                redeliver(api, attempt)
                log.info("redelivery requested", delivery=attempt.guid)
            except LocksightError as error:
                if getattr(error, "retry_after", None):
                    raise
                log.warning("redelivery refused", delivery=attempt.guid, cause=str(error))
    settled = min([now - _OVERLAP, *(tries[-1].delivered_at for tries in missed)])
    chores.mark_done_until(services.database, CHORE, settled)


def _is_missed(services: Services, tries: list[DeliveryAttempt]) -> bool:
    statuses = [attempt.status_code for attempt in tries]
    if any(200 <= status < 300 for status in statuses) or statuses[0] in _REFUSED_FOR_GOOD:
        return False
    # It may have been stored although the answer came too late.
    with services.database.reading() as connection:
        return not list(audit.entries(connection, delivery=tries[0].guid))


def _is_due(tries: list[DeliveryAttempt], now: datetime) -> bool:
    pause: timedelta = min(_FIRST_PAUSE * 2 ** min(len(tries) - 1, 10), _LONGEST_PAUSE)
    return now - tries[0].delivered_at >= pause
