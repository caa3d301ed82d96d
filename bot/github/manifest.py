"""The App's manifest, `app.yml`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml


def load_manifest() -> dict[str, Any]:
    in_wheel = Path(__file__).with_name("app.yml")
    in_checkout = Path(__file__).parents[2] / "app.yml"
    return dict(yaml.safe_load((in_wheel if in_wheel.exists() else in_checkout).read_bytes()))
