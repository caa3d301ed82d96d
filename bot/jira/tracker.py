"""A Jira site, the projects whose keys count, and who may see what its credentials read."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from bot.errors import LocksightError

DEFAULT_SECONDS = 10.0
_KEY = re.compile(r"(?<![A-Z0-9])([A-Z]\w{0,80})-([1-9][0-9]{0,8})(?![A-Z0-9])", re.I | re.A)
_PROJECT = re.compile(r"[A-Z][A-Z0-9_]*", re.A)


@dataclass(frozen=True)
class Tracker:
    url: str
    projects: tuple[str, ...]
    user: str = ""
    token: str = field(default="", repr=False)
    api_url: str = ""
    """Where requests go, if not to `url`: Cloud's scoped tokens work only through a gateway."""
    quote_in: tuple[str, ...] = ()
    """Owners and repositories, public ones too, that may see what the token reads; or `*`."""
    seconds: float = DEFAULT_SECONDS
    """How long one review may spend on linking."""
    token_withheld: bool = False
    """An issue that cannot be found may then merely be hidden."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "projects", tuple(name.upper() for name in self.projects))
        if wrong := [name for name in self.projects if not _PROJECT.fullmatch(name)]:
            raise LocksightError(
                f"LOCKSIGHT_JIRA_PROJECTS: {wrong[0]!r} is not a project key. "
                "For issues such as SHIP-42, name SHIP."
            )
        if not re.fullmatch(r"[!-~]*", self.token):
            raise LocksightError("LOCKSIGHT_JIRA_TOKEN holds a space or a character beyond ASCII.")

    @classmethod
    def named_by(cls, environment: Mapping[str, str]) -> Tracker | None:
        """For the command line, which loads none of the server's settings."""

        def value(name: str) -> str:
            return environment.get(f"LOCKSIGHT_JIRA_{name}", "").strip()

        if not value("URL"):
            return None
        return cls(
            url=_address("URL", value("URL")),
            projects=tuple(re.findall(r"[^\s,]+", value("PROJECTS"))),
            user=value("USER"),
            token=value("TOKEN"),
            api_url=value("API_URL") and _address("API_URL", value("API_URL")),
            quote_in=tuple(re.findall(r"[^\s,]+", value("QUOTE_IN"))),
            seconds=_seconds(value("SECONDS")),
        )

    def keys_in(self, text: str) -> list[str]:
        """In order, once each. Only configured projects count, so `UTF-8` is no key."""
        keys = []
        for found in _KEY.finditer(text):
            name = found[1].upper()
            # A branch may be called fix_SHIP-42, and a project MY_SHIP.
            endings = (name[cut.end() :] for cut in re.finditer("^|_", name))
            if project := next((ending for ending in endings if ending in self.projects), None):
                keys.append(f"{project}-{found[2]}")
        return list(dict.fromkeys(keys))

    def browse_url(self, key: str) -> str:
        return f"{self.url}/browse/{key}"

    def authorization(self) -> str | None:
        """Cloud takes an email address and a token; Data Center takes a token alone."""
        if self.token and self.user:
            return f"Basic {base64.b64encode(f'{self.user}:{self.token}'.encode()).decode()}"
        return f"Bearer {self.token}" if self.token else None

    def shown_in(self, repository: str, *, trusted: bool) -> Tracker:
        """For text that goes to `owner/name`; `trusted` if it is private and the operator's own.

        Any other repository is served without the token, so there is nothing to leak: not a title,
        a status or a relation, nor even that a search has a match.
        """
        names = {"*", repository.lower(), repository.lower().partition("/")[0]}
        if not self.token or trusted or not names.isdisjoint(map(str.lower, self.quote_in)):
            return self
        return replace(self, user="", token="", api_url="", token_withheld=True)

    def limited_to(self, projects: Iterable[str]) -> Tracker:
        """A repository's own choice, which cannot take the token beyond the operator's projects."""
        chosen = tuple(name for name in map(str.upper, projects) if _PROJECT.fullmatch(name))
        if self.token and self.projects:
            chosen = tuple(name for name in chosen if name in self.projects)
        return replace(self, projects=chosen) if chosen else self


def possible_keys(text: str) -> set[str]:
    """In any project, for where a repository's own choice of projects is not known."""
    return {found[0].upper() for found in _KEY.finditer(text)}


def _address(name: str, url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise LocksightError(f"LOCKSIGHT_JIRA_{name} must start with https:// or http://.")
    if parts.username or parts.password:
        raise LocksightError(f"LOCKSIGHT_JIRA_{name} must not hold a user name or password.")
    return url.rstrip("/")


def _seconds(text: str) -> float:
    if text and not re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)?", text):
        raise LocksightError("LOCKSIGHT_JIRA_SECONDS must be a number of seconds, such as 10.")
    return float(text or DEFAULT_SECONDS)
