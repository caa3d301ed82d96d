"""Pages and `verify` over a million entries: python -m tests.bench.service_log"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

import requests

from bot.demo.stage import open_stage
from bot.store import audit
from bot.store.database import Database
from tests.programs import find_postgres, temporary_postgres

REPOSITORIES = 50
PAGES = [
    "",
    "?repo=example/r1",
    "?repo=example/r1&pull=500",
    "?pull=500",
    "?actor=user7",
    "?action=finding",
    "?action=finding.dismissed&repo=example/r1",
    "?action=finding.posted&actor=user1",
    "?repo=example/r1&actor=user1&action=review",
    "?since=300d&until=200d",
    "?repo=example/r40&action=finding&until=200d",
    "?actor=nobody",
    "?q=lock-leak",
    "?q=nowhere",
    "?before=5000",
    "/example/r1/pull/500",
    "/overview",
]
PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    " print('peak MiB:', resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"
)


def invented_rows(count):
    """A year of reviews, in which a few repositories and people are far busier than the rest."""
    chance, previous, number = random.Random(1), audit.FIRST_PREVIOUS_HASH, 0
    start, step = datetime.now(UTC) - timedelta(days=365), timedelta(days=365) / count
    while True:
        repo = min(int(chance.paretovariate(1)), REPOSITORIES)
        actor = f"user{min(int(chance.paretovariate(0.7)), 300)}"
        pull = 1 + number * 1000 // count
        subject = audit.Subject(actor, 1, repo, f"example/r{repo}", pull, str(uuid.uuid4()))
        outcomes = chance.choices(["", "posted", "fixed", "dismissed"], [85, 9, 5, 1])
        steps = ["delivery.accepted", "review.started", "review.fetched", "review.analysed"]
        for action in (
            *steps,
            *(f"finding.{each}" for each in outcomes if each),
            "review.finished",
        ):
            number += 1
            details = {"head": f"{chance.getrandbits(160):040x}", "base": "main", "seconds": 1.5}
            if action.startswith("finding."):
                rule = chance.choice(["lock-leak", "double-lock", "blocking-under-lock"])
                details |= {"rule": rule, "path": "pkg/a.go", "line": 9, "fingerprint": str(number)}
            row = vars(subject) | {"id": number, "action": action, "details": json.dumps(details)}
            row["time"] = audit.stamp(start + number * step)
            row["hash"] = previous = audit.chain_hash(previous, row)
            yield row


def fill(database, rows, count):
    wanted = islice(rows, count)
    while batch := list(islice(wanted, 10_000)):
        with database.writing() as connection:
            connection.execute(audit.audit_log.insert(), batch)


def time_verify(stage):
    started = time.monotonic()
    command = [sys.executable, "-c", PEAK_MEMORY, sys.executable, "-m", "bot", "audit", "verify"]
    environment = os.environ | stage.environment()
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    print(f"{lines[0]} {lines[-1]}, seconds: {time.monotonic() - started:.0f}", flush=True)


def time_pages(stage, browser, pages):
    for page in pages:
        milliseconds = []
        for _ in range(5):
            started = time.perf_counter()
            browser.get(f"{stage.server_url}/audit{page}", timeout=120).raise_for_status()
            milliseconds.append(1000 * (time.perf_counter() - started))
        median, most = statistics.median(milliseconds), max(milliseconds)
        print(f"{median:6.0f} ms, at most {most:5.0f}  /audit{page}", flush=True)


def run(stage, count):
    stage.database.migrate()
    rows = invented_rows(count)
    fill(stage.database, rows, count // 10)
    time_verify(stage)
    fill(stage.database, rows, count - count // 10)
    time_verify(stage)
    if stage.database.engine.name == "postgresql":  # As autovacuum does while a real log grows.
        with stage.database.transaction() as connection:
            connection.exec_driver_sql("ANALYZE")

    token = uuid.uuid4().hex
    stage.serve("--no-worker", LOCKSIGHT_ADMIN_TOKEN=token, **stage.github.sign_in.environment())
    with requests.Session() as browser:
        browser.trust_env = False
        browser.post(f"{stage.server_url}/audit/sign-in", {"token": token})
        time_pages(stage, browser, PAGES)
        repos = [stage.github.world.create_repo(f"example/r{n}") for n in (1, 2, 30)]
        for repo in repos:
            repo.id = int(repo.full_name.removeprefix("example/r"))
        stage.github.sign_in.access["dev"] = repos
        browser.get(f"{stage.server_url}/audit/sign-in").raise_for_status()
        print("As a user of three repositories:")
        time_pages(stage, browser, PAGES[:-1])
    print(f"load average: {os.getloadavg()[0]:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--database", choices=["postgresql", "sqlite"], default="postgresql")
    options = parser.parse_args()
    with ExitStack() as stack:
        url = None
        if options.database == "postgresql":
            programs = find_postgres() or sys.exit("PostgreSQL is not installed.")
            url = stack.enter_context(temporary_postgres(programs)).new_database()
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stage = stack.enter_context(open_stage(Path(folder), "SHIP"))
        stage.database = Database(url) if url else stage.database
        run(stage, options.entries)


if __name__ == "__main__":
    main()
