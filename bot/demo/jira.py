"""A local stand-in for Jira."""

from __future__ import annotations

from flask import Response, abort

from bot.demo.loopback import LoopbackServer


class JiraStandIn(LoopbackServer):
    def __init__(self, project: str) -> None:
        super().__init__()
        self.project = project
        self.summaries: dict[str, str] = {}
        """By issue key."""
        self.flask.get("/browse/<key>")(self._browse)

    def environment(self) -> dict[str, str]:
        """The settings that point Locksight here."""
        return {"LOCKSIGHT_JIRA_URL": self.url, "LOCKSIGHT_JIRA_PROJECTS": self.project}

    def _browse(self, key: str) -> Response:
        if key not in self.summaries:
            abort(404)
        return Response(f"{key}: {self.summaries[key]}\n", mimetype="text/plain")
