"""The outside things that one server process works with."""

from __future__ import annotations

from dataclasses import dataclass

from bot.git.clones import Clones
from bot.github.app import GitHubApp
from bot.jira.tracker import Tracker
from bot.settings import Settings
from bot.store.database import Database


@dataclass(frozen=True)
class Services:
    settings: Settings
    database: Database
    github: GitHubApp
    clones: Clones
    tracker: Tracker | None

    @classmethod
    def configured_by(cls, settings: Settings) -> Services:
        """Connects to nothing yet."""
        return cls(
            settings=settings,
            database=Database(settings.database_url.get_secret_value()),
            github=GitHubApp(
                settings.app_id,
                settings.private_key.get_secret_value(),
                api_url=settings.github_api_url,
                web_url=settings.github_url,
            ),
            clones=Clones(settings.cache_dir / "clones"),
            tracker=Tracker(settings.jira_url, settings.jira_projects)
            if settings.jira_url
            else None,
        )
