"""Knowledge of libraries: the data is in `library.toml`, and options extend it."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rules.catalog.patterns import Table, configured

_TRAITS = (
    "uncopyable",
    "never_returns",
    "makes_error",
    "matches_error",
    "formats",
    "only_stores",
    "wraps_for_logging",
    "runs_now",
    "runs_later",
    "runs_stored",
    "requests",
    "next_handlers",
    "service_stubs",
    "drained",
    "mutates",
    "mutates_argument",
    "decodes",
    "inspects",
    "lazy",
    "views",
    "repeats",
    "streams",
    "layers",
    "transparent",
    "does_io",
)


@dataclass(frozen=True, slots=True)
class Entry:
    """All that is known about one function, type or variable."""

    traits: frozenset[str] = frozenset()
    wait: str | None = None
    duration: int | None = None
    endless_at_zero: bool = False
    backoff: int | None = None
    wraps: int | None = None
    generic: str | None = None
    result: str | None = None
    constant: float | dict[str, float] | None = None


class Catalog:
    def __init__(self, blocking_calls: tuple[str, ...], lock_types: tuple[str, ...]) -> None:
        data = tomllib.loads(Path(__file__).with_name("library.toml").read_text(encoding="utf-8"))
        self._data = data
        self.extensions = blocking_calls, lock_types
        self._configured_waits = configured(blocking_calls)
        self._configured_locks = configured(lock_types)
        self._locks = Table([(data["locks"], True)])
        self._traits = [Table([(data[trait], trait)]) for trait in _TRAITS]
        self._has_a_trait = Table((data[trait], True) for trait in _TRAITS)
        self._waits = Table((wait["calls"], wait) for wait in data["waits"])
        self._transfers = Table((transfer["calls"], transfer) for transfer in data["transfers"])
        self._results = Table(([name], result) for name, result in data["results"].items())
        self._chains = Table(([name], type_) for name, type_ in data["chains"].items())
        self._calls_back = Table(([name], methods) for name, methods in data["calls_back"].items())
        self.prefers = Table(([name], methods) for name, methods in data["prefers"].items())
        self._generics = Table((names, kind) for kind, names in data["generics"].items())
        self._entries: dict[str, Entry] = {}
        self._follow, self.wait_kind = cache(self._with_known_types), cache(self._wait_kind)
        self.called_back = cache(self._called_back)

    def __getitem__(self, qualified: str) -> Entry:
        """`qualified` is spelt `import/path:Name`."""
        entry = self._entries.get(qualified)
        if entry is None:
            entry = self._entries[qualified] = self._look_up(qualified)
        return entry

    def is_lock(self, qualified: str) -> bool:
        name = qualified.replace(":", ".")
        return bool(self._locks.get(qualified) or self._configured_locks.fullmatch(name))

    def _wait_kind(self, qualified: str) -> str | None:
        return self._wait(qualified, *self._follow(qualified)).get("kind")

    def transfers(self, qualified: str) -> list[tuple[str, int]]:
        """`Read` or `Write`, with the position of the argument that it calls this method of."""
        transfer = self._transfers.get(self._follow(qualified)[0]) or {}
        return [(way, transfer[way]) for way in ("Read", "Write") if way in transfer]

    def _called_back(self, qualified: str) -> list[tuple[str, int]]:
        """The methods that it calls of its arguments, each with that argument's position."""
        others = ((method, 0) for method in self._calls_back.get(qualified) or ())
        return [*(way for way in self.transfers(qualified) if way[1] >= 0), *others]

    @property
    def methods_called_back(self) -> set[str]:
        return {"Read", "Write"}.union(
            *self._data["calls_back"].values(), *self._data["prefers"].values()
        )

    def _with_known_types(self, qualified: str) -> tuple[str, bool]:
        """The name with known types in place of chains, and whether it is on a wait's result."""
        package, colon, chain = qualified.partition(":")
        first, *steps = chain.split(".")
        name, is_on_result = package + colon + first, False
        for step in steps:
            if type_ := self._chains.get(name):
                name, is_on_result = _qualify(type_, name), False
            elif self._built_in_wait(name):
                is_on_result = True
            name = f"{name}.{step}"
        return name, is_on_result

    def _built_in_wait(self, name: str) -> dict[str, Any]:
        wait = self._waits.get(name)
        return wait if wait and wait["kind"] != "none" else {}

    def _wait(self, qualified: str, name: str, is_on_result: bool) -> dict[str, Any]:
        if any(self._configured_waits.fullmatch(n.replace(":", ".")) for n in (qualified, name)):
            return {"kind": "configured"}
        return {} if is_on_result else self._built_in_wait(name)

    def _look_up(self, qualified: str) -> Entry:
        name, is_on_result = self._follow(qualified)
        wait, result = self._wait(qualified, name, is_on_result), self._results.get(name)
        tables = self._traits if self._has_a_trait.get(name) else ()
        traits = {trait for table in tables if (trait := table.get(name))}
        dotted = name.replace(":", ".")
        return Entry(
            traits=frozenset(traits),
            wait=wait.get("kind"),
            duration=wait.get("duration"),
            endless_at_zero=wait.get("endless_at_zero", False),
            backoff=wait.get("backoff"),
            wraps=self._data["wraps"].get(dotted),
            generic=self._generics.get(name),
            result=result and _qualify(result, name),
            constant=self._data["constants"].get(dotted),
        )


def _qualify(type_: str, beside: str) -> str:
    package, _, name = type_.rpartition(".")
    return f"{package or beside.partition(':')[0]}:{name}"


@cache
def load_catalog(blocking_calls: tuple[str, ...] = (), lock_types: tuple[str, ...] = ()) -> Catalog:
    return Catalog(blocking_calls, lock_types)
