import os

import pytest

from bot.errors import LocksightError
from bot.git.clones import FetchedChange
from bot.git.repository import Repository
from bot.review.isolated import Limits, review_isolated
from rules.inputs import Options
from tests.support import CLEAN_GO, SLEEPY_GO

ROOMY = Limits(seconds=120, memory_mib=4096)


def change_to(work_tree, source):
    base, head = work_tree.commit({"a.go": CLEAN_GO}), work_tree.commit({"a.go": source})
    return FetchedChange(Repository.containing(work_tree.root), base, base, head)


def test_an_analysis_that_hangs_is_ended(work_tree, tmp_path):
    change = change_to(work_tree, SLEEPY_GO)
    # Git waits for ever to read a configuration that nobody writes.
    (work_tree.root / ".git/config").unlink()
    os.mkfifo(work_tree.root / ".git/config")
    with pytest.raises(LocksightError, match="took more than 1 s"):
        review_isolated(change, Options(), tmp_path, Limits(seconds=1, memory_mib=4096))


def test_an_analysis_past_its_memory_says_so(work_tree, tmp_path):
    change = change_to(work_tree, SLEEPY_GO + "func f() { g(1) }\n" * 100_000)
    with pytest.raises(LocksightError, match="more than 1 MiB of memory"):
        review_isolated(change, Options(), tmp_path, Limits(seconds=120, memory_mib=1))


def test_the_childs_complaint_reaches_the_caller(work_tree, tmp_path):
    repository = change_to(work_tree, SLEEPY_GO).repository
    change = FetchedChange(repository, "1" * 40, "1" * 40, "2" * 40)
    with pytest.raises(LocksightError, match="git diff-tree failed"):
        review_isolated(change, Options(), tmp_path, ROOMY)
