"""The commands, on a machine that lacks something: what Windows lacks, git, or UTF-8."""

import math
import os
import subprocess
import sys

from bot.demo.github.world import Token
from tests.support import CLEAN_GO, SLEEPY_GO, SLEEPY_LINE, open_pull

WITHOUT_UNIX = """
import os, shutil, signal, sys
for name in ("O_NOFOLLOW", "fork", "killpg", "sched_getaffinity", "setsid"):
    vars(os).pop(name, None)
for name in ("SIGALRM", "SIGHUP", "alarm"):
    vars(signal).pop(name, None)
sys.modules.update(dict.fromkeys(("fcntl", "grp", "pwd", "resource", "termios")))
from bot.cli import main
main()
"""


def assert_finds_the_sleep(*args, **environment):
    command = [sys.executable, "-c", WITHOUT_UNIX, *args, "--no-cache"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.stdout.startswith(f"box.go:{SLEEPY_LINE}: warning"), done.stderr


def test_local_commands(work_tree):
    # Enough source to be parsed in several processes, where there can be several.
    work_tree.commit({"box.go": CLEAN_GO, "long.go": "package box\n" + "// Filler.\n" * 10_000})
    work_tree.write({"box.go": SLEEPY_GO})
    work_tree.git("add", "--all")
    assert_finds_the_sleep("scan", work_tree.root)
    assert_finds_the_sleep("review", "--repo", work_tree.root)
    assert_finds_the_sleep("review", "--repo", work_tree.root, "--staged")


def test_a_checkout_is_scanned_without_git(work_tree, tmp_path):
    work_tree.commit({"box.go": SLEEPY_GO})
    assert_finds_the_sleep("scan", work_tree.root, PATH=str(tmp_path))


def test_a_letter_that_the_terminal_lacks_is_escaped(work_tree):
    work_tree.write({"box.go": SLEEPY_GO.replace("b.n++", "b.n++ // \u2192")})
    command = [sys.executable, "-m", "bot", "scan", work_tree.root]
    latin = os.environ | {"PYTHONIOENCODING": "latin-1"}
    done = subprocess.run(command, env=latin, capture_output=True)
    assert (done.returncode, rb"b.n++ // \u2192" in done.stdout) == (1, True)


def test_a_pull_request(stage, repo):
    permissions = dict.fromkeys(("contents", "metadata", "pull_requests"), "read")
    token = f"t{repo.id}"
    stage.github.world.tokens[token] = Token("dev", frozenset({repo.id}), permissions, math.inf)
    pull = open_pull(repo, {"box.go": CLEAN_GO}, {"box.go": SLEEPY_GO})
    assert_finds_the_sleep(
        "review", pull.web_url, GITHUB_TOKEN=token, LOCKSIGHT_GITHUB_URL=stage.github.url
    )
