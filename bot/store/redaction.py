"""Blanks out credentials in text that people wrote, since nothing ever leaves the audit log."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_CREDENTIAL = re.compile(
    r"""
      \b (?: gh[pousr]_ | github_pat_ ) [\w.-]{20,}                 # GitHub's tokens
    | \b ATATT [\w=-]{20,}                                          # Atlassian's
    | \b eyJ [\w-]{8,} \. [\w-]{8,} \. [\w-]+                       # a JSON web token
    | -----BEGIN [A-Z\ ]* PRIVATE\ KEY----- .*? (?: -----END [A-Z\ ]*----- | \Z )
    | (?<=://) [^\s/:@]* : [^\s/@]+ (?=@)                           # a password in an address
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def redacted(value: Any) -> Any:
    if isinstance(value, str):
        return _CREDENTIAL.sub("[redacted]", value)
    if isinstance(value, Mapping):
        return {key: redacted(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(item) for item in value]
    return value
