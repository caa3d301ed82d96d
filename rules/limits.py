"""Bounds on the work that any input can cause. Each is well above what real projects bring."""

MAX_FILE_BYTES = 8 * 1024 * 1024
MAX_FILE_PARTS = 600_000
"""Lines, commas, semicolons and opening brackets, which is what a syntax tree's size follows."""
MAX_TREE_BYTES = 256 * 1024 * 1024
MAX_NESTING = 500
MAX_STATES = 128
"""Distinct combinations of held locks and deferred calls at one point of a function."""
MAX_PATH_STEPS = 7
MAX_CALL_DEPTH = 40
"""Calls between a lock and a fault."""
MAX_FUNCTIONS_TO_MEND = 30_000
"""Trying a mend needs the memory of a second analysis."""
MAX_FUNCTIONS_TO_MEND_UNASKED = 2_500
"""In a scan that will not apply its mends. Their trials would take longer than the scan."""


class TooLarge(Exception):
    """A tree has more Go source than is analysed."""


class TooComplex(Exception):
    """A declaration is past a limit. The message completes a sentence that starts with its name."""
