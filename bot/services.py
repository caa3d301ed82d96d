"""The outside things that one server process works with."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from bot.git.clones import Clones
from bot.github.app import GitHubApp
from bot.github.owners import Owners
from bot.jira.tracker import Tracker
from bot.settings import Settings
from bot.store.database import Database, url_in
from bot.store.owners import StoredOwners


@dataclass(frozen=True)
class Services:
    settings: Settings
    database: Database
    github: GitHubApp
    clones: Clones
    tracker: Tracker | None

    @cached_property
    def owners(self) -> Owners:
        return Owners(self.settings.allowed_owners, self.github, StoredOwners(self.database))

    @classmethod
    def configured_by(cls, settings: Settings) -> Services:
        """Connects to nothing yet."""
        return cls(
            settings=settings,
            database=Database(
                settings.database_url.get_secret_value() or url_in(settings.data_dir)
            ),
            github=GitHubApp(
                settings.app_id,
                settings.private_key.get_secret_value(),
                api_url=settings.github_api_url,
                web_url=settings.github_url,
            ),
            clones=Clones(settings.cache_dir / "clones"),
            tracker=tracker_of(settings),
        )


def tracker_of(settings: Settings) -> Tracker | None:
    if not settings.jira_url:
        return None
    return Tracker(
        url=settings.jira_url,
        projects=settings.jira_projects,
        user=settings.jira_user.strip(),
        token=settings.jira_token.get_secret_value().strip(),
        api_url=settings.jira_api_url,
        quote_in=settings.jira_quote_in,
        seconds=settings.jira_seconds,
    )
