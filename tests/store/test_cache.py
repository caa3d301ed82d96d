import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bot.store.cache import AnalysisCache


def fill(folder, entries, **limits):
    with AnalysisCache(folder, **limits) as cache:
        for key, value in entries.items():
            cache.put(key, value)


def look_up(folder, *keys):
    with AnalysisCache(folder) as cache:
        return [cache.get(key) for key in keys]


def test_entries_outlive_the_run(tmp_path):
    fill(tmp_path, {"a": b"1", "empty": b""})
    assert look_up(tmp_path, "a", "empty", "absent") == [b"1", b"", None]


def test_the_oldest_entries_make_room(tmp_path):
    for run in range(6):
        fill(tmp_path, {f"{run}-{n}": os.urandom(10_000) for n in range(30)}, max_bytes=500_000)
    oldest, newest = look_up(tmp_path, "0-0", "5-29")
    assert oldest is None
    assert newest is not None
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 520_000


def test_a_damaged_file_is_rebuilt(tmp_path):
    fill(tmp_path, {"a": b"1"})
    (file,) = tmp_path.iterdir()
    file.write_bytes(b"rubbish" * 1000)
    fill(tmp_path, {"b": b"2"})
    assert look_up(tmp_path, "a", "b") == [None, b"2"]


def test_a_damaged_entry_is_a_miss(tmp_path):
    fill(tmp_path, {"a": b"1"})
    with closing(sqlite3.connect(next(tmp_path.iterdir()))) as database, database:
        database.execute("UPDATE entries SET value = x'00'")
    assert look_up(tmp_path, "a") == [None]


def test_an_unusable_folder_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    fill(tmp_path / "file" / "cache", {"a": b"1"})
    assert look_up(tmp_path / "file" / "cache", "a") == [None]


def test_concurrent_writers_lose_nothing(tmp_path):
    fill(tmp_path, {"first": b""})
    keys = [f"key-{n}" for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: fill(tmp_path, {key: key.encode()}), keys))
    assert look_up(tmp_path, *keys) == [key.encode() for key in keys]
