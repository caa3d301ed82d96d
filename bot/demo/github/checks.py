"""Check runs."""

from __future__ import annotations

from flask import Blueprint, request

from bot.demo.github.auth import permitted_repo
from bot.demo.github.protocol import Json, fields, paged, refuse, unprocessable, world
from bot.demo.github.world import CheckRun

routes = Blueprint("checks", __name__)
_REPO = "/repos/<owner>/<name>"
_MAX_SUMMARY_BYTES = 65_535
_MAX_ANNOTATIONS = 50


@routes.post(f"{_REPO}/check-runs")
def create_run(owner: str, name: str) -> tuple[Json, int]:
    repo = permitted_repo(owner, name, "checks", "write")
    given = fields(
        request.get_json(),
        required=("name", "head_sha"),
        optional=("status", "external_id", "details_url"),
    )
    run = CheckRun(given.pop("name"), given.pop("head_sha"), **given)
    repo.check_runs.append(run)
    return _run_json(run), 201


@routes.patch(f"{_REPO}/check-runs/<int:run_id>")
def update_run(owner: str, name: str, run_id: int) -> Json:
    runs = permitted_repo(owner, name, "checks", "write").check_runs
    run = next((run for run in runs if run.id == run_id), None) or refuse(404, "Not Found")
    if request.get_json() == {"status": "in_progress"}:
        run.status = "completed" if run.conclusion else "in_progress"
        return _run_json(run)
    given = fields(request.get_json(), required=("conclusion", "output"), optional=("status",))
    output = fields(given["output"], required=("title", "summary"), optional=("annotations",))
    if len(output["summary"].encode()) > _MAX_SUMMARY_BYTES:
        unprocessable(f"summary exceeds a maximum bytesize of {_MAX_SUMMARY_BYTES}")
    if len(output.get("annotations", ())) > _MAX_ANNOTATIONS:
        unprocessable(f"No more than {_MAX_ANNOTATIONS} annotations are allowed")
    run.title, run.summary = output["title"], output["summary"]
    run.annotations += output.get("annotations", ())
    run.conclusion, run.status = given["conclusion"], "completed"
    return _run_json(run)


@routes.get(f"{_REPO}/commits/<commit>/check-runs")
def list_runs(owner: str, name: str, commit: str) -> Json:
    runs = [
        _run_json(run)
        for run in reversed(permitted_repo(owner, name, "checks", "read").check_runs)
        if run.head == commit and run.name == request.args.get("check_name", run.name)
    ]
    shown = runs if request.args.get("filter") == "all" else runs[:1]
    return {"total_count": len(shown), "check_runs": paged(shown).json}


def _run_json(run: CheckRun) -> Json:
    return {
        "id": run.id,
        "name": run.name,
        "head_sha": run.head,
        "status": run.status,
        "conclusion": run.conclusion,
        "external_id": run.external_id,
        "details_url": run.details_url or None,
        "app": {"id": world().app.id, "slug": world().app.slug},
    }
