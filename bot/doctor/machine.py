"""Git, the folders and the database."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from bot.doctor.diagnosis import Diagnosis, broken, doubtful, fine
from bot.errors import LocksightError, TemporaryError
from bot.git.process import run_git
from bot.settings import Preliminaries, Settings
from bot.store import heartbeats
from bot.store.database import Database

# The first to take its configuration, and so the token, from the environment.
_OLDEST_GIT = (2, 31)


def examine_git() -> Diagnosis:
    mend = "Install git {}.{} or newer.".format(*_OLDEST_GIT)
    try:
        version = run_git(Path(), "version").decode().strip()
    except LocksightError as error:
        return broken("Git", str(error), mend)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        return broken("Git", f"{version} is too old.", mend)
    return fine("Git", f"{version}.")


def examine_folders(settings: Settings) -> Iterator[Diagnosis]:
    for name, folder in (("DATA_DIR", settings.data_dir), ("CACHE_DIR", settings.cache_dir)):
        nearest = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            mend = f"Give it to this user, or point LOCKSIGHT_{name} elsewhere."
            yield broken("Folders", f"{folder} cannot be written to.", mend)
    for file in (settings.private_key_file, Preliminaries.load().stored, Path(".env")):
        if file and file.is_file() and file.stat().st_mode & 0o004:
            yield doubtful("Secrets", f"Every user can read {file}.", f"Run `chmod 600 {file}`.")


def examine_database(database: Database) -> Iterator[Diagnosis]:
    try:
        database.require_supported()
    except LocksightError as error:
        finding, _, mend = str(error).partition(". ")
        yield broken("Database", f"{finding}.", mend)
        return
    try:
        database.require_existing()
        workers = heartbeats.living_workers(database)
    except TemporaryError as error:
        yield broken("Database", str(error), "Start it, or correct LOCKSIGHT_DATABASE_URL.")
    except LocksightError as error:
        yield doubtful(
            "Database", str(error), "If this is a new setup, `locksight serve` makes it."
        )
    else:
        yield fine("Database", "It answers.")
        if not workers:
            mend = "Run `locksight serve` without --no-worker, or `locksight worker`."
            yield doubtful("Workers", "None is running, so nothing is reviewed.", mend)
    finally:
        database.close()
