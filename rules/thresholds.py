"""Every number on which a verdict depends."""

# Statistics: how the rest of the code behaves.
USES_THAT_SHOW_A_HABIT = 6
LOCKED_SHARE_OF_A_HABIT = 3 / 4
LOCKED_SHARE_OF_FEW_USES = 1 / 2
FUNCTIONS_ASTRAY = 3
"""How many may do without a guard that still counts as kept; twice as many for a map."""
STRAYS_BESIDE_A_FIELD = 2
"""How many functions may do without a lock before a scan takes that for a design."""
STRAYS_BESIDE_A_COLLECTION = 6
ASTRAY_FOR_EACH_TAKER = 3
SLOW_SHARE_OF_A_SERIALISING_LOCK = 1 / 2
CALLS_BELOW_A_GUARD = 2
FORKS_BEFORE_A_SIGNALLED_WAIT = 1
"""A fork is a call that depends on a condition, or that could as well go elsewhere."""
FORKS_BEFORE_A_SLOW_CALL = 3
FORKS_IN_A_SHOWN_DEADLOCK = 2
CONDITIONS_IN_A_LIKELY_REENTRY = 1
FORKS_IN_A_CYCLE = 5
CALLS_BETWEEN_CHECK_AND_WRITE = 12
CALLS_BETWEEN_CHECK_AND_USE = 3
ACCESSES_IN_A_SETTER = 3
SHARE_OF_MOVED_CODE = 3 / 4

# Budgets: how far the analysis looks.
CALLERS_ASKED_FOR_A_LOCK = 8
FRAMES_ASKED_FOR_A_LOCK = 120
CALLERS_ASKED_FOR_ORDER = 5
CALLERS_ASKED_FOR_FACTS = 2
WAYS_TOLD_APART = 16
CONTEXTS_TOLD_APART = 4
CALLS_TO_A_SIGNAL = 2
CALLS_TO_A_CONSTRUCTOR = 24
CALLS_TO_A_PUBLICATION = 3
CALLS_WITHIN_A_PHASE = 3
PARTNERS_IN_A_CYCLE = 12
RIVALS_WEIGHED = 6
BARE_WAYS_WEIGHED = 4
