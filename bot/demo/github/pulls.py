"""Pull requests and their files."""

from __future__ import annotations

from flask import Blueprint, Response

from bot.demo.github.auth import permitted_pull, permitted_repo
from bot.demo.github.hosting import FileDiff
from bot.demo.github.protocol import Json, account, paged, refuse
from bot.demo.github.world import Pull, Repo
from bot.git.process import GitError

routes = Blueprint("pulls", __name__)
_MAX_LISTED_FILES = 3000
_MAX_COMPARED_FILES = 300


@routes.get("/repos/<owner>/<name>/pulls/<int:number>")
def get_pull(owner: str, name: str, number: int) -> Json:
    pull = permitted_pull(owner, name, number, "read").as_answered("pull")
    return pull_json(pull or refuse(404, "Not Found"))


@routes.get("/repos/<owner>/<name>/pulls/<int:number>/files")
def list_files(owner: str, name: str, number: int) -> Response:
    pull = permitted_pull(owner, name, number, "read").as_answered("files")
    files = (pull or refuse(404, "Not Found")).diff()
    return paged([_file_json(file) for file in files[:_MAX_LISTED_FILES]])


@routes.get("/repos/<owner>/<name>/compare/<path:ends>")
def compare(owner: str, name: str, ends: str) -> Json:
    git = permitted_repo(owner, name, "contents", "read").git
    base, head = (git.find(end) or refuse(404, "Not Found") for end in ends.split("...", 1))
    try:
        fork = git.run("merge-base", base, head).decode().strip()
    except GitError:
        refuse(404, "No common ancestor")
    status = "identical" if base == head else {base: "ahead", head: "behind"}.get(fork, "diverged")
    files = git.diff(fork, head)[:_MAX_COMPARED_FILES]
    return {"status": status, "files": [_file_json(file) for file in files]}


def repo_json(repo: Repo) -> Json:
    owner, _, name = repo.full_name.partition("/")
    if owner == repo.installation.owner:
        owner = repo.installation.owner  # It keeps its id if it was renamed.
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
        "updated_at": pull.updated_at.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "stack": {"base": {"ref": pull.stack_base}} if pull.stack_base else None,
        "base": {"ref": pull.base, "sha": pull.base_commit(), "repo": repo},
        "head": {"ref": f"change-{pull.number}", "sha": pull.head, "repo": source},
    }


def _file_json(file: FileDiff) -> Json:
    entry = {
        "sha": file.blob,
        "filename": file.path,
        "previous_filename": file.previous_path,
        "status": file.status,
        "patch": file.patch,
    }
    return {key: value for key, value in entry.items() if value is not None}
