"""The outcome of one examination."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Diagnosis:
    level: Literal["ok", "warning", "error"]
    topic: str
    finding: str
    mend: str = ""


def fine(topic: str, finding: str) -> Diagnosis:
    return Diagnosis("ok", topic, finding)


def doubtful(topic: str, finding: str, mend: str) -> Diagnosis:
    return Diagnosis("warning", topic, finding, mend)


def broken(topic: str, finding: str, mend: str) -> Diagnosis:
    return Diagnosis("error", topic, finding, mend)
