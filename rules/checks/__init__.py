"""The rules, one file each. Neighbours in the list need much the same parts of the analysis."""

from rules.checks import (
    bad_unlock,
    blocking_under_lock,
    cond_misuse,
    double_lock,
    guarded_escape,
    lock_contract,
    lock_copy,
    lock_leak,
    lock_order,
    lock_removed,
    stale_check,
    suppression,
    unguarded_access,
    write_under_read_lock,
)

CHECKS = (
    lock_leak.CHECK,
    bad_unlock.CHECK,
    double_lock.CHECK,
    lock_order.CHECK,
    blocking_under_lock.CHECK,
    cond_misuse.CHECK,
    lock_copy.CHECK,
    stale_check.CHECK,
    guarded_escape.CHECK,
    write_under_read_lock.CHECK,
    lock_removed.CHECK,
    lock_contract.CHECK,
    unguarded_access.CHECK,
    suppression.CHECK,
)
