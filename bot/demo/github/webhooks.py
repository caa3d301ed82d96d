"""The events that the stand-in sends to the App."""

from __future__ import annotations

import hmac
import json
import uuid
from dataclasses import dataclass, field
from typing import Any

import requests

from bot.demo.github.apps import installation_json
from bot.demo.github.conversation import remark_json
from bot.demo.github.protocol import Json, account
from bot.demo.github.pulls import pull_json, repo_json
from bot.demo.github.reviews import comment_json
from bot.demo.github.world import App, CheckRun, Comment, Installation, Pull, Remark, Repo


@dataclass(frozen=True)
class Delivery:
    event: str
    body: bytes
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))

    @classmethod
    def of(cls, event: str, payload: Json) -> Delivery:
        return cls(event, json.dumps(payload).encode())

    def headers(self, secret: str) -> dict[str, str]:
        signature = hmac.digest(secret.encode(), self.body, "sha256").hex()
        return {
            "Content-Type": "application/json",
            "X-GitHub-Event": self.event,
            "X-GitHub-Delivery": self.guid,
            "X-Hub-Signature-256": f"sha256={signature}",
        }

    def send(self, app: App) -> int:
        """The App's status code. Sending again is a redelivery: the GUID stays."""
        with requests.Session() as session:
            session.trust_env = False  # A proxy cannot reach this machine's loopback.
            headers = self.headers(app.webhook_secret)
            return session.post(app.webhook_url, self.body, headers=headers, timeout=30).status_code


def pull_request_event(pull: Pull, action: str, **more: Any) -> Delivery:
    payload = {
        "action": action,
        "number": pull.number,
        "pull_request": pull_json(pull),
        "repository": repo_json(pull.repo),
        "installation": {"id": pull.repo.installation.id},
        "sender": account(pull.author),
    }
    if action == "synchronize" and pull.former_head:
        payload |= {"before": pull.former_head, "after": pull.head}
    return Delivery.of("pull_request", payload | more)


def comment_event(pull: Pull, comment: Comment | Remark, action: str = "created") -> Delivery:
    about = _about(pull.repo, action, comment.author)
    if isinstance(comment, Comment):
        payload = {"comment": comment_json(pull, comment), "pull_request": pull_json(pull)}
        return Delivery.of("pull_request_review_comment", about | payload)
    issue = {"number": pull.number, "pull_request": {"html_url": pull.web_url}}
    return Delivery.of("issue_comment", about | {"comment": remark_json(comment), "issue": issue})


def rerun_event(repo: Repo, run: CheckRun, *, whole_suite: bool = False) -> Delivery:
    """As for a fork, with no pull request named."""
    event = "check_suite" if whole_suite else "check_run"
    own = {} if whole_suite else {"name": run.name, "external_id": run.external_id}
    pressed = own | {"head_sha": run.head, "pull_requests": []}
    return Delivery.of(event, _about(repo, "rerequested", "dev") | {event: pressed})


def merge_group_event(repo: Repo, branch: str) -> Delivery:
    group = {"head_sha": repo.git.branch(branch), "head_ref": f"refs/heads/{branch}"}
    payload = _about(repo, "checks_requested", "dev") | {"merge_group": group}
    return Delivery.of("merge_group", payload)


def installation_event(installation: Installation, action: str, *repos: Repo) -> Delivery:
    listing = [{"id": repo.id, "full_name": repo.full_name} for repo in repos]
    is_partial = action in ("added", "removed")
    payload = {
        "action": action,
        "installation": installation_json(installation),
        f"repositories_{action}" if is_partial else "repositories": listing,
        "sender": account("admin"),
    }
    return Delivery.of("installation_repositories" if is_partial else "installation", payload)


def _about(repo: Repo, action: str, sender: str) -> Json:
    return {
        "action": action,
        "repository": repo_json(repo),
        "installation": {"id": repo.installation.id},
        "sender": account(sender),
    }
