"""Pull requests and their files."""

from __future__ import annotations

from flask import Blueprint, Response

from bot.demo.github.auth import permitted_pull
from bot.demo.github.hosting import FileDiff
from bot.demo.github.protocol import Json, account, paged
from bot.demo.github.world import Pull, Repo

routes = Blueprint("pulls", __name__)
_MAX_LISTED_FILES = 3000


@routes.get("/repos/<owner>/<name>/pulls/<int:number>")
def get_pull(owner: str, name: str, number: int) -> Json:
    return pull_json(permitted_pull(owner, name, number, "read"))


@routes.get("/repos/<owner>/<name>/pulls/<int:number>/files")
def list_files(owner: str, name: str, number: int) -> Response:
    files = permitted_pull(owner, name, number, "read").diff()
    return paged([_file_json(file) for file in files[:_MAX_LISTED_FILES]])


def repo_json(repo: Repo) -> Json:
    owner, _, name = repo.full_name.partition("/")
    return {
        "id": repo.id,
        "name": name,
        "full_name": repo.full_name,
        "owner": account(owner),
        "private": repo.private,
        "size": repo.size_kib,
        "html_url": repo.web_url,
        "default_branch": "main",
    }


def pull_json(pull: Pull) -> Json:
    repo = repo_json(pull.repo)
    fork = {"id": pull.id, "full_name": f"{pull.author}/{repo['name']}"}
    source = repo | fork if pull.from_fork else repo
    return {
        "id": pull.id,
        "number": pull.number,
        "state": pull.state,
        "title": pull.title,
        "body": pull.body,
        "draft": pull.draft,
        "user": account(pull.author),
        "html_url": pull.web_url,
        "base": {"ref": pull.base, "sha": pull.base_commit(), "repo": repo},
        "head": {"ref": f"change-{pull.number}", "sha": pull.head, "repo": source},
    }


def _file_json(file: FileDiff) -> Json:
    entry = {
        "filename": file.path,
        "previous_filename": file.previous_path,
        "status": file.status,
        "patch": file.patch,
    }
    return {key: value for key, value in entry.items() if value is not None}
