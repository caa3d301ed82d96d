"""Plays the story and prints what a maintainer would see on the pull request."""

from __future__ import annotations

import re
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.markdown import Markdown
from rich.panel import Panel
from rich.text import Text

from bot.demo.stage import open_stage
from bot.demo.story import JIRA_PROJECT, PUSHES, TITLE, Scene, play

_HTML = re.compile(r"</?(?:details|summary|sub)>|^<!-- .* -->$", re.MULTILINE)


def run_demo(*, wait: bool) -> None:
    # The server has a session of its own, so it must be stopped from here however this ends.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    console = Console(highlight=False, markup=False)
    console.width = min(console.width, 100)
    with (
        tempfile.TemporaryDirectory(prefix="locksight-demo-") as folder,
        open_stage(Path(folder), JIRA_PROJECT) as stage,
    ):
        with console.status("Starting the server"):
            server = stage.serve(LOCKSIGHT_AUDIT_OPEN="true")
        console.print(f"Locksight is at {stage.server_url}, between local stand-ins for")
        console.print(f"GitHub ({stage.github.url}) and Jira ({stage.jira.url}).\n")
        console.print(f"Pull request: {TITLE}", style="bold")
        for number, scene in enumerate(play(stage), 1):
            _show(console, number, scene)
        console.print(f"\nThe audit log holds {len(stage.audit_entries())} entries.")
        if wait:
            console.print(f"Read it at {stage.server_url}/audit", style="bold")
            console.print("The server is still running; press Ctrl-C to stop.")
            with suppress(KeyboardInterrupt):
                server.wait()


def _show(console: Console, number: int, scene: Scene) -> None:
    console.print(f"\nPush {number} of {len(PUSHES)}: {scene.message}", style="bold cyan")
    posts = [(f"{c.path}:{c.line}" if c.line else c.path, c.body) for c in scene.comments]
    posts += [("summary", review.body) for review in scene.reviews if "<!--" in review.body]
    for place, body in posts:
        text = Markdown(_HTML.sub("", body))
        console.print(Panel(text, title=Text(place), title_align="left", border_style="yellow"))
    if not posts:
        console.print("No new comment.", style="green")
    for comment in scene.pull.comments:
        if comment.body.startswith(f"**Fixed in [{scene.commit[:7]}]"):
            console.print(
                f"An earlier comment now says: Fixed in {scene.commit[:7]}.", style="green"
            )
    check = scene.pull.repo.check_runs[-1]
    console.print(f"Check: {check.title} ({check.conclusion})")
