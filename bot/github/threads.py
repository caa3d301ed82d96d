"""Resolving review threads, which only GraphQL can do."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from bot.github.api import Account, GitHubError, Resource
from bot.github.app import RepositoryAccess

_THREADS = """
query Threads($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { id isResolved resolvedBy { login } comments(first: 1) { nodes { fullDatabaseId } } }
      }
    }
  }
}"""
_RESOLVE = """
mutation Resolve($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { id } } }"""
_UNRESOLVE = """
mutation Unresolve($id: ID!) { unresolveReviewThread(input: {threadId: $id}) { thread { id } } }"""


class _ThreadState(Resource):
    id: str
    is_resolved: bool = Field(alias="isResolved")
    resolved_by: Account | None = Field(alias="resolvedBy")


class Resolver:
    """Does what the installation permits: without Contents write, nothing."""

    def __init__(self, repository: RepositoryAccess, number: int) -> None:
        self._repository = repository
        self._number = number
        self._states: dict[int, _ThreadState] | None = None
        self._is_permitted = True

    def set_resolved(self, first_comment: int, resolved: bool) -> None:
        """A thread that a person resolved stays so."""
        try:
            state = self._state_of(first_comment) if self._is_permitted else None
            if state and state.is_resolved != resolved and (resolved or self._by_us(state)):
                self._repository.api.graphql(_RESOLVE if resolved else _UNRESOLVE, id=state.id)
        except GitHubError:
            self._is_permitted = False

    def _by_us(self, state: _ThreadState) -> bool:
        # GraphQL may name a bot without its suffix, or not at all, as it is no `User`.
        own = self._repository.own_login
        by = state.resolved_by
        return by is None or by.login in (own, own.removesuffix("[bot]"))

    def _state_of(self, first_comment: int) -> _ThreadState | None:
        if self._states is None:
            self._states = {
                int(comment["fullDatabaseId"]): _ThreadState.model_validate(node)
                for node in self._list()
                for comment in node["comments"]["nodes"]
            }
        return self._states.get(first_comment)

    def _list(self) -> list[Any]:
        owner, _, name = self._repository.name.partition("/")
        nodes, after = [], None
        while True:
            data = self._repository.api.graphql(
                _THREADS, owner=owner, name=name, number=self._number, after=after
            )
            page = data["repository"]["pullRequest"]["reviewThreads"]
            nodes += page["nodes"]
            if not page["pageInfo"]["hasNextPage"]:
                return nodes
            after = page["pageInfo"]["endCursor"]
