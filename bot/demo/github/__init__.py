"""A local stand-in for GitHub, as strict as the real one wherever Locksight could be wrong.

`world` is its state. Each module with a `routes` blueprint serves one resource.
"""

from __future__ import annotations

from pathlib import Path

from bot.demo.github import (
    apps,
    checks,
    contents,
    conversation,
    git_http,
    graphql,
    interception,
    issues,
    pulls,
    registration,
    reviews,
)
from bot.demo.github.deliveries import DeliveryRecord
from bot.demo.github.protocol import API_PREFIX, install_protocol
from bot.demo.github.sign_in import SignInDesk
from bot.demo.github.world import World
from bot.demo.loopback import LoopbackServer

_API_RESOURCES = (checks, conversation, apps, contents, issues, pulls, reviews)


class GitHubStandIn(LoopbackServer):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.world = World(folder, self.url)
        self.traffic = interception.Traffic(self.flask)
        install_protocol(self.flask, self.world)
        self.deliveries = DeliveryRecord(self.flask, self.world)
        self.sign_in = SignInDesk().install(self.flask)
        self.flask.register_blueprint(git_http.routes)
        self.flask.register_blueprint(graphql.routes)
        self.flask.register_blueprint(registration.routes)
        for resource in _API_RESOURCES:
            self.flask.register_blueprint(resource.routes, url_prefix=API_PREFIX)

    def environment(self) -> dict[str, str]:
        """The settings that point Locksight here."""
        app = self.world.app
        return {
            "LOCKSIGHT_APP_ID": str(app.id),
            "LOCKSIGHT_PRIVATE_KEY": app.private_key_pem(),
            "LOCKSIGHT_WEBHOOK_SECRET": app.webhook_secret,
            "LOCKSIGHT_GITHUB_API_URL": f"{self.url}{API_PREFIX}",
            "LOCKSIGHT_GITHUB_URL": self.url,
        }
