"""Finds the common mistakes in a server's setup, and says how to mend each."""

from __future__ import annotations

from collections.abc import Iterator

from bot.doctor.diagnosis import Diagnosis, broken, fine
from bot.doctor.github_app import examine_app
from bot.doctor.machine import examine_database, examine_folders, examine_git
from bot.doctor.tracker import examine_tracker
from bot.errors import LocksightError
from bot.services import Services
from bot.settings import Preliminaries, load_settings


def examine() -> Iterator[Diagnosis]:
    yield examine_git()
    if Preliminaries.load().needs_setup:
        mend = "Run `locksight serve` and open the link that it prints."
        yield broken("Settings", "There is no GitHub App yet.", mend)
        return
    try:
        services = Services.configured_by(load_settings())
    except LocksightError as error:
        yield broken("Settings", str(error), "Correct that in the environment or in .env.")
        return
    yield fine("Settings", "Complete, and the private key is readable.")
    yield from examine_folders(services.settings)
    yield from examine_database(services.database)
    yield from examine_app(services)
    yield from examine_tracker(services.tracker, services.settings.cache_dir)
