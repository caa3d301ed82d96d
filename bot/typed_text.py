"""Files that people have typed, as their editors save them."""

from __future__ import annotations

import codecs


def decode(content: bytes) -> str:
    """UTF-8, or UTF-16 with a byte-order mark. A stray byte is mostly in a comment."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
