"""The analysis cache: one SQLite file that any number of processes share.

It only ever saves time, so no trouble with it is an error. A damaged file is replaced; a busy or
unwritable one is done without.
"""

from __future__ import annotations

import sqlite3
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Self

DEFAULT_MAX_BYTES = 512 * 2**20
_BATCH_BYTES = 8 * 2**20
# Ages this coarse let a warm run finish without writing anything.
_TICK_SECONDS = 3600
_SCHEMA = """
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS entries (
    key TEXT PRIMARY KEY, used INTEGER NOT NULL, checksum INTEGER NOT NULL, value BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS entries_by_use ON entries (used);
"""


class AnalysisCache:
    def __init__(self, folder: Path, max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        self._file = folder / "analysis-1.sqlite"
        self._max_bytes = max_bytes
        self._now = int(time.time() // _TICK_SECONDS)
        self._unwritten: dict[str, bytes] = {}
        self._unwritten_bytes = 0
        self._used_again: set[str] = set()
        self._connection: sqlite3.Connection | None = None
        self._attempts_left = 2

    def get(self, key: str) -> bytes | None:
        if key in self._unwritten:
            return self._unwritten[key]
        try:
            database = self._database()
            query = "SELECT used, checksum, value FROM entries WHERE key = ?"
            row = database and database.execute(query, (key,)).fetchone()
        except (sqlite3.Error, OSError) as error:
            self._recover(error)
            return None
        if not row:
            return None
        used, checksum, value = row
        if not isinstance(value, bytes) or zlib.crc32(value) != checksum:
            return None
        if used != self._now:
            self._used_again.add(key)
        return value

    def put(self, key: str, value: bytes) -> None:
        self._unwritten[key] = value
        self._unwritten_bytes += len(value)
        if self._unwritten_bytes >= _BATCH_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _database(self) -> sqlite3.Connection | None:
        if self._connection is None and self._attempts_left:
            self._attempts_left -= 1
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self._file, timeout=5)
            self._connection.executescript(_SCHEMA)
        return self._connection

    def _flush(self) -> None:
        while self._unwritten or self._used_again:
            try:
                if database := self._database():
                    self._write(database)
            except (sqlite3.Error, OSError) as error:
                self._recover(error)
            else:
                self._unwritten, self._unwritten_bytes, self._used_again = {}, 0, set()

    def _write(self, database: sqlite3.Connection) -> None:
        with database:
            database.executemany(
                "UPDATE entries SET used = ? WHERE key = ?",
                [(self._now, key) for key in self._used_again],
            )
            database.executemany(
                "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)",
                [(key, self._now, zlib.crc32(v), v) for key, v in self._unwritten.items()],
            )
            evicted = False
            while _bytes_in_use(database) > self._max_bytes and _evict_oldest(database):
                evicted = True
        if evicted:
            database.executescript("PRAGMA incremental_vacuum")

    def _recover(self, error: Exception) -> None:
        self._disconnect()
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):
                    Path(f"{self._file}{suffix}").unlink()

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


def _bytes_in_use(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


def _evict_oldest(database: sqlite3.Connection) -> bool:
    deleted = database.execute(
        "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries ORDER BY used, rowid"
        " LIMIT (SELECT count(*) / 8 + 1 FROM entries))"
    )
    return deleted.rowcount > 0
