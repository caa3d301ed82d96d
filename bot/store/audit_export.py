"""Entries as lines of JSON or CSV."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator

from bot.store.audit import audit_log
from bot.store.audit_search import Entry

_COLUMNS = tuple(audit_log.c.keys())
_DETAILS = ("rule", "path", "line", "reason", "fingerprint")
# Spreadsheets in East Asian locales take the full-width signs for the start of a formula too.
_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def as_json_lines(entries: Iterable[Entry]) -> Iterator[str]:
    return (json.dumps(entry) + "\n" for entry in entries)


def as_csv(entries: Iterable[Entry]) -> Iterator[str]:
    yield _csv_line((*_COLUMNS, *_DETAILS))
    for entry in entries:
        details = entry["details"]
        row = entry | {"details": _details_cell(details)}
        picked = (_one_cell(details.get(name, "")) for name in _DETAILS)
        yield _csv_line((*(row[column] for column in _COLUMNS), *picked))


FORMATS: dict[str, Callable[[Iterable[Entry]], Iterator[str]]] = {
    "jsonl": as_json_lines,
    "csv": as_csv,
}


def _details_cell(details: object) -> str:
    # Where the locale's separator is a semicolon, a spreadsheet would start a new cell at one.
    return json.dumps(details, sort_keys=True).replace(";", "\\u003b")


def _one_cell(value: object) -> str:
    """For reading and sorting; the details hold the exact text."""
    text = "".join(each if each.isprintable() else " " for each in str(value))
    return text.replace(";", ",")


def _csv_line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_inert, cells))
    return line.getvalue()


def _inert(cell: object) -> object:
    if isinstance(cell, str) and (cell[:1].isspace() or cell.startswith(_FORMULA_SIGNS)):
        return f"'{cell}"
    return cell
