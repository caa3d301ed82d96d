import pytest

from bot.config import Config
from bot.demo.github.hosting import HostedGit
from bot.demo.jira import JiraStandIn
from bot.git.repository import Repository
from bot.jira.tracker import Tracker
from bot.review.links import Checkout, Subject, link
from rules.report import Report


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    """A later stand-in may get the same port, and so this one's answers and pauses."""
    monkeypatch.setenv("LOCKSIGHT_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def jira():
    with JiraStandIn("SHIP") as stand_in:
        yield stand_in


@pytest.fixture(params=[False, True], ids=["data center", "cloud"])
def either_jira(request):
    with JiraStandIn("SHIP", cloud=request.param) as stand_in:
        yield stand_in


@pytest.fixture
def linked(tmp_path):
    """Links findings against a stand-in, or a `Tracker` made from one."""

    def run(site, *findings, markers=(), config=None, refresh=False, **subject):
        tracker = Tracker.named_by(site.environment()) if isinstance(site, JiraStandIn) else site
        report = Report(findings, suppressions=tuple(markers))
        subject = Subject(config or Config(), **subject)
        return link(report, subject, tracker, tmp_path / "cache", refresh=refresh)

    return run


class Past:
    """A repository that grows by one commit at a time."""

    def __init__(self, path):
        self.git = HostedGit(path)
        self.tip = None

    def commit(self, message, files):
        self.tip = self.git.commit(files, message, parent=self.tip)
        return self.tip

    def checkout(self, base=None):
        return Checkout(Repository(self.git.path, bare=True), base or self.tip, self.tip)


@pytest.fixture
def past(tmp_path):
    return Past(tmp_path / "past.git")
