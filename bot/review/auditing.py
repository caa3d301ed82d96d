"""Where a review says what it did. The App keeps that, and the command line does not."""

from __future__ import annotations

from typing import Any, Protocol


class Audit(Protocol):
    def record(self, action: str, /, **details: Any) -> None: ...
