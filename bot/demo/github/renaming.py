"""Renaming the App or an account: GitHub keeps the ids, and shows the new name on old things."""

from __future__ import annotations

import zlib

from bot.demo.github.world import World


class _Renamed(str):
    id: int


def account_id(login: str) -> int:
    return login.id if isinstance(login, _Renamed) else zlib.crc32(login.encode())


def rename_app(world: World, slug: str) -> None:
    old = world.app.login
    world.app.slug, world.app.login = slug, _renamed(old, f"{slug}[bot]")
    for pull in (pull for repo in world.repos for pull in repo.pulls.values()):
        for posts in (pull.reviews, pull.comments, pull.conversation):
            for post in (post for post in posts if post.author == old):
                post.author = world.app.login
        for thread in (comment for comment in pull.comments if comment.resolved_by == old):
            thread.resolved_by = world.app.login


def rename_owner(world: World, old: str, new: str) -> None:
    installation = world.installations[new] = world.installations.pop(old)
    installation.owner = _renamed(installation.owner, new)
    if world.app.owner == old:
        world.app.owner = installation.owner
    for repo in (repo for repo in world.repos if repo.installation is installation):
        repo.full_name = f"{new}/{repo.full_name.partition('/')[2]}"


def _renamed(old: str, new: str) -> str:
    login = _Renamed(new)
    login.id = account_id(old)
    return login
