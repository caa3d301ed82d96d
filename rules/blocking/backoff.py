"""How long a Kubernetes `wait.Backoff` sleeps when every attempt fails."""

from __future__ import annotations

from rules.ir.ops import Constant

NANOSECONDS = 1e9
_MOST_STEPS = 100_000


def backoff_sleeps(backoff: Constant) -> tuple[float, ...] | None:
    """Each sleep at its longest, in seconds, or None if the source does not determine them.

    Once the next delay would pass the cap, the current one is still slept and nothing follows.
    """
    if not isinstance(backoff, dict):
        return None
    steps, delay, factor, cap = (backoff.get(n, 0) for n in ("Steps", "Duration", "Factor", "Cap"))
    if steps is None or delay is None or factor is None or cap is None or steps > _MOST_STEPS:
        return None
    if (jitter := backoff.get("Jitter", 0)) is None:
        return None
    sleeps = []
    for _ in range(int(steps) - 1):
        sleeps.append(delay * (1 + max(jitter, 0)) / NANOSECONDS)
        if factor:
            delay = min(delay * factor, 2.0**63)
            if 0 < cap < delay:
                break
    return tuple(sleeps)
