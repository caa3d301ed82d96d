"""What came before the demo's pull request: the project's commits and its tracker's issues."""

from __future__ import annotations

from collections.abc import Mapping

from bot.demo.github.hosting import HostedGit
from bot.demo.jira import JiraStandIn

_SHIPPING = "orders/ship.go"


def file_issues(jira: JiraStandIn) -> None:
    """Four of these bear on the pull request. The others only share its words or its lines."""
    jira.add("SHIP-1", "Take orders", status="Closed")
    jira.add("SHIP-7", "Ship in the background, and never a cancelled order", status="Closed")
    jira.add("SHIP-12", "Use the same receiver name everywhere", status="Closed")
    jira.add("SHIP-23", "Lock the shop's door code away", description="We ship it by mistake.")
    jira.add("SHIP-30", "Survive outages of the courier")
    jira.add(
        "SHIP-38",
        "The order page hangs while the courier is slow",
        description="{{Order.ship}} holds {{Order.mu}} while it waits for the courier.",
    )
    jira.add(
        "SHIP-42",
        "Orders fail when the courier's API has a hiccup",
        status="In Progress",
        epic="SHIP-30",
    )


def commit_history(git: HostedGit, files: Mapping[str, bytes]) -> str:
    """Ends at `files`. Blame credits the lock to SHIP-12, but it was SHIP-7 that added it."""
    first = git.commit({**files, _SHIPPING: None}, "[SHIP-1] Take orders")
    unpolished = files[_SHIPPING].replace(b"(o *", b"(ord *").replace(b"o.", b"ord.")
    second = git.commit({_SHIPPING: unpolished}, "[SHIP-7] Ship paid orders", parent=first)
    return git.commit(files, "[SHIP-12] Use the same receiver name everywhere", parent=second)
