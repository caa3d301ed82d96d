"""Many deliveries, two workers on PostgreSQL, one killed: python -m tests.bench.service_load

Every delivery leads to a real fetch and analysis. All traffic stays on loopback.
"""

import argparse
import http.client
import json
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import datetime
from multiprocessing import get_context
from pathlib import Path
from urllib.parse import urlsplit

from bot.demo.github.webhooks import pull_request_event
from bot.demo.stage import open_stage
from bot.store.audit_verify import verify
from bot.store.database import Database
from tests.programs import find_postgres, temporary_postgres
from tests.support import CLEAN_GO, SLEEPY_GO

AT_A_TIME = 8
REPOSITORIES = 10
LONGEST_RUN_SECONDS = 3600


def send_all(url, requests):
    """Runs in a process of its own, so that the stand-in's threads do not slow its clock."""

    def send(request):
        started = time.perf_counter()
        connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
        connection.request("POST", "/webhook", *request)
        status = connection.getresponse().status
        connection.close()
        return status, 1000 * (time.perf_counter() - started)

    with ThreadPoolExecutor(AT_A_TIME) as pool:
        return list(pool.map(send, requests))


def open_pulls(stage, count):
    pulls = []
    for number in range(REPOSITORIES):
        repo = stage.github.world.create_repo(f"example/r{number}")
        base = repo.git.commit({"a.go": CLEAN_GO}, "Start")
        repo.git.set_branch("main", base)
        for n in range(number, count, REPOSITORIES):
            head = repo.git.commit({"a.go": f"{SLEEPY_GO}\n// {n}\n"}, "Sleep", parent=base)
            pulls.append(repo.open_pull("Sleep", head))
    return pulls


def deliveries_with(stage, action):
    return Counter(entry["delivery"] for entry in stage.audit_entries(action=action))


def busy_workers(stage):
    query = "SELECT count(DISTINCT executor_id) FROM dbos.workflow_status WHERE status = 'PENDING'"
    with stage.database.reading() as connection:
        return connection.exec_driver_sql(query).scalar()


def seconds_to_takeover(stage, killed_at):
    lines = (json.loads(line) for line in stage.log().splitlines() if "jobs taken over" in line)
    times = (datetime.fromisoformat(line["timestamp"]).timestamp() - killed_at for line in lines)
    return round(next((each for each in times if each > 0), float("nan")), 1)


def run(stage, pull_count, delivery_count):
    stage.serve("--no-worker")
    doomed, _ = (stage.start("worker") for _ in range(2))
    stage.wait_for(lambda: stage.log().count("worker started") == 2, "the workers")
    pulls = open_pulls(stage, pull_count)
    events = [
        pull_request_event(pulls[n % pull_count], "opened" if n < pull_count else "synchronize")
        for n in range(delivery_count)
    ]
    secret = stage.github.world.app.webhook_secret
    requests = [(event.body, event.headers(secret)) for event in events]

    started, load_before = time.monotonic(), os.getloadavg()[0]
    with ProcessPoolExecutor(1, get_context("spawn")) as sender:
        sending = sender.submit(send_all, stage.server_url, requests)
        middle = events[delivery_count // 2].guid
        stage.wait_for(lambda: stage.audit_entries(delivery=middle), "half of the deliveries")
        stage.wait_for(lambda: busy_workers(stage) == 2, "both workers to hold a job")
        stage.kill(doomed)
        killed_at = time.time()
        statuses, milliseconds = zip(*sending.result(), strict=True)
    cuts = statistics.quantiles(milliseconds, n=100, method="inclusive")
    print(f"load average before and after sending: {load_before:.1f}, {os.getloadavg()[0]:.1f}")
    print(f"answers: {dict(Counter(statuses))}")
    print(f"ms: p50 {cuts[49]:.0f}, p99 {cuts[98]:.0f}, most {max(milliseconds):.0f}", flush=True)

    while time.monotonic() - started < LONGEST_RUN_SECONDS:
        finished = deliveries_with(stage, "review.finished")
        if len(finished | deliveries_with(stage, "job.failed")) == delivery_count:
            break
        time.sleep(3)
    posted = Counter((e["repo"], e["pull"]) for e in stage.audit_entries(action="finding.posted"))
    runs = [run for repo in stage.github.world.repos for run in repo.check_runs]
    faults = {
        "deliveries lost": sum(event.guid not in finished for event in events),
        "pull requests without a review": sum(not pull.reviews for pull in pulls),
        "with two": sum(max(len(pull.reviews), len(pull.comments)) > 1 for pull in pulls),
        "not logged once": sum(posted[pull.repo.full_name, pull.number] != 1 for pull in pulls),
        "check runs left open": sum(run.status != "completed" for run in runs),
        "broken chain": verify(stage.database).problem,
    }
    print(f"seconds from the kill to the takeover: {seconds_to_takeover(stage, killed_at)}")
    print(f"seconds until all were reviewed: {time.monotonic() - started:.0f}")
    print(f"load average at the end: {os.getloadavg()[0]:.1f}\n{faults}")
    return not any(faults.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pulls", type=int, default=100)
    parser.add_argument("--deliveries", type=int, default=1000)
    options = parser.parse_args()
    programs = find_postgres() or sys.exit("PostgreSQL is not installed.")
    with (
        temporary_postgres(programs, durable=True) as postgres,
        tempfile.TemporaryDirectory() as folder,
        open_stage(Path(folder), "SHIP") as stage,
    ):
        stage.database = Database(postgres.new_database())
        sys.exit(not run(stage, options.pulls, options.deliveries))


if __name__ == "__main__":
    main()
