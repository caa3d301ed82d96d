"""Replays real pushes through the server, as signed webhooks. See docs/performance.md."""

import argparse
import tempfile
import time
from pathlib import Path

from bot.demo.github.webhooks import pull_request_event
from bot.demo.stage import open_stage
from bot.git.repository import Repository
from bot.git.trees import RevisionTree


def replay(clone, hosted, revision, parent=None, extra=()):
    """Only the sources are copied, so the clone may be partial."""
    with RevisionTree(clone, clone.commit(revision)) as tree:
        files = {path: tree.read(path) for path in tree.files} | dict(extra)
    if parent:
        with RevisionTree(Repository(hosted.path, bare=True), parent) as before:
            files = {
                path: files.get(path)
                for path in {*before.files, *files}
                if before.files.get(path) != tree.files.get(path) and path not in dict(extra)
            }
    return hosted.commit(files, f"As {revision}", parent)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("base")
    parser.add_argument("heads", nargs="+")
    parser.add_argument("--padding", type=int, default=0, help="add this many unchanged files")
    parser.add_argument("--show", action="store_true", help="print the comments")
    args = parser.parse_args()
    clone = Repository.containing(args.clone)
    padding = {f"padding/p{n}.go": f"package padding // {n}\n" for n in range(args.padding)}
    with tempfile.TemporaryDirectory() as folder, open_stage(Path(folder), "BENCH") as stage:
        stage.serve()
        repo = stage.github.world.create_repo("example/replay")
        base = replay(clone, repo.git, args.base, extra=padding)
        repo.git.set_branch("main", base)
        for revision in args.heads:
            pull = repo.open_pull("Replay", replay(clone, repo.git, revision, base, padding))
            asked, started = len(stage.github.traffic.requests), time.perf_counter()
            stage.deliver(pull_request_event(pull, "opened"))
            seconds = time.perf_counter() - started
            requests = len(stage.github.traffic.requests) - asked
            places = [f"{comment.path}:{comment.line}" for comment in pull.comments]
            print(f"{revision}: {seconds:.2f} s, {requests} requests, comments at {places}")
            for comment in pull.comments if args.show else ():
                print(comment.body)


if __name__ == "__main__":
    main()
