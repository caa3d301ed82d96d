"""Where files go by default. Apart from the settings, so that `review` need not load pydantic."""

from __future__ import annotations

import os
from pathlib import Path


def cache_dir() -> Path:
    return _folder("LOCKSIGHT_CACHE_DIR", "XDG_CACHE_HOME", ".cache")


def data_dir() -> Path:
    return _folder("LOCKSIGHT_DATA_DIR", "XDG_DATA_HOME", ".local/share")


def _folder(own_variable: str, xdg_variable: str, under_home: str) -> Path:
    if own := os.environ.get(own_variable):
        return Path(own).expanduser()
    return Path(os.environ.get(xdg_variable) or Path.home() / under_home) / "locksight"
