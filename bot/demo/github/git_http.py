"""Git over HTTP, for fetching only."""

from __future__ import annotations

import gzip

from flask import Blueprint, Response, request

from bot.demo.github.auth import permitted_repo
from bot.demo.github.protocol import refuse

routes = Blueprint("git", __name__)


@routes.get("/<owner>/<name>.git/info/refs")
def advertise(owner: str, name: str) -> Response:
    if request.args.get("service") != "git-upload-pack":
        refuse(403, "Only fetching is served")
    refs = _upload_pack(owner, name, "--advertise-refs")
    return Response(
        b"001e# service=git-upload-pack\n0000" + refs,
        content_type="application/x-git-upload-pack-advertisement",
    )


@routes.post("/<owner>/<name>.git/git-upload-pack")
def upload(owner: str, name: str) -> Response:
    return Response(_upload_pack(owner, name), content_type="application/x-git-upload-pack-result")


def _upload_pack(owner: str, name: str, *options: str) -> bytes:
    repo = permitted_repo(owner, name, "contents", "read")
    wants = request.get_data()
    if request.content_encoding == "gzip":
        wants = gzip.decompress(wants)
    protocol = request.headers.get("Git-Protocol", "")
    return repo.git.run(
        "upload-pack", "--stateless-rpc", *options, ".", stdin=wants, GIT_PROTOCOL=protocol
    )
