"""The server's settings, from the environment or a `.env` file."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from dotenv import dotenv_values
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from bot import folders
from bot.errors import LocksightError
from bot.typed_text import decode

_PREFIX = "LOCKSIGHT_"


def web_address(url: str) -> str:
    parts = urlsplit(url.strip())
    if url and (parts.scheme not in ("http", "https") or not parts.hostname):
        raise ValueError("must start with https:// or http://")
    if parts.username or parts.password:
        raise ValueError("must not hold a user name or password")
    try:
        is_possible = parts.port != 0
    except ValueError:
        is_possible = False
    if not is_possible:
        raise ValueError("must have a port from 1 to 65535, or none")
    return url.strip().rstrip("/")


def _split_at_commas(value: Any) -> Any:
    return tuple(re.findall(r"[^\s,]+", value)) if isinstance(value, str) else value


WebAddress = Annotated[str, AfterValidator(web_address)]
CommaList = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_at_commas)]
Location = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, extra="ignore")

    app_id: str
    private_key: SecretStr = SecretStr("")
    private_key_file: Location | None = None
    webhook_secret: SecretStr
    github_api_url: WebAddress = ""
    github_url: WebAddress = ""
    allowed_owners: CommaList = ()

    data_dir: Location = Field(default_factory=folders.data_dir)
    cache_dir: Location = Field(default_factory=folders.cache_dir)
    database_url: SecretStr = SecretStr("")

    jira_url: WebAddress = ""
    jira_projects: CommaList = ()
    jira_user: str = ""
    jira_token: SecretStr = SecretStr("")
    jira_api_url: WebAddress = ""
    jira_quote_in: CommaList = ()
    jira_seconds: float = Field(default=10, ge=0, le=3600)

    admin_token: SecretStr = SecretStr("")
    client_id: str = ""
    client_secret: SecretStr = SecretStr("")
    public_url: WebAddress = ""
    audit_open: bool = False
    excerpt_days: Annotated[int, Field(ge=1, le=36500)] = 90

    concurrency: PositiveInt = 2
    clone_cache_mib: PositiveInt = 10240
    analysis_seconds: PositiveInt = 600
    analysis_memory_mib: PositiveInt = 4096

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.private_key = SecretStr(self._read_private_key())
        # Either address implies the other, or one host's tokens would be sent to another.
        self.github_url = self.github_url or web_root(self.github_api_url)
        self.github_api_url = self.github_api_url or api_root(self.github_url)
        return self

    def _read_private_key(self) -> str:
        name, pem = f"{_PREFIX}PRIVATE_KEY", self.private_key.get_secret_value()
        if not pem and self.private_key_file is None:
            raise ValueError(f"set {name} or {name}_FILE to the GitHub App's private key")
        if not pem and self.private_key_file:
            name = f"{name}_FILE"
            try:
                pem = decode(self.private_key_file.read_bytes())
            except OSError as error:
                raise ValueError(
                    f"{name}: cannot read {error.filename}: {error.strerror}"
                ) from None
        pem = re.sub(r"(?:\\r|\r)?(?:\\n|\n)", "\n", pem).strip()
        try:
            key = load_pem_private_key(pem.encode(), password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, RSAPrivateKey):
            raise ValueError(f"{name} must hold the .pem private key that GitHub generated")
        return pem


def load_settings() -> Settings:
    try:
        return Settings(**_from_files(*_settings_files()), **_unquoted_environment())
    except ValidationError as error:
        # Pydantic's own text quotes the values, which are secrets.
        problems = "; ".join(_describe(problem) for problem in error.errors())
        raise LocksightError(f"The settings are not usable: {problems}.") from None


class Preliminaries(BaseSettings):
    """What can be known before there is an App."""

    model_config = Settings.model_config

    app_id: str = ""
    private_key: SecretStr = SecretStr("")
    private_key_file: str = ""
    github_api_url: str = ""
    github_url: str = ""
    public_url: str = ""
    jira_url: str = ""
    jira_projects: str = ""
    data_dir: Location = Field(default_factory=folders.data_dir)
    database_url: str = ""

    @classmethod
    def load(cls) -> Self:
        return cls(**_from_files(Path(".env")), **_unquoted_environment())

    @property
    def stored(self) -> Path:
        """Where `/setup` writes the App's settings."""
        return self.data_dir / "app.env"

    @property
    def names_an_app(self) -> bool:
        return bool(self.app_id or self.private_key or self.private_key_file)

    @property
    def needs_setup(self) -> bool:
        return not (self.names_an_app or self.stored.exists())


def _settings_files() -> tuple[Path, ...]:
    """The later wins. What `/setup` stored is never mixed with another App's settings."""
    known = Preliminaries.load()
    return (Path(".env"),) if known.app_id else (known.stored, Path(".env"))


def _from_files(*files: Path) -> dict[str, Any]:
    """The settings that the environment leaves open."""
    found: dict[str, str | None] = {}
    for file in filter(Path.exists, files):
        if not file.is_dir():  # A virtual environment may go by that name.
            values = dotenv_values(stream=StringIO(decode(file.read_bytes()), newline=None))
            found |= {name.upper(): value for name, value in values.items() if value}
    taken = {name.upper() for name, value in os.environ.items() if value}
    return {
        name.removeprefix(_PREFIX).lower(): value
        for name, value in found.items()
        if name.startswith(_PREFIX) and name not in taken
    }


def _unquoted_environment() -> dict[str, Any]:
    """Docker and kubectl keep an env file's quotes. No App's id has any, so that shows it."""
    if not re.fullmatch(r'"[^"]+"', os.environ.get(f"{_PREFIX}APP_ID", "")):
        return {}
    unquoted = {}
    for name, value in os.environ.items():
        if name.startswith(_PREFIX) and value.startswith('"'):
            with suppress(ValueError):
                unquoted[name.removeprefix(_PREFIX).lower()] = json.loads(value, strict=False)
    return unquoted


def _describe(problem: Any) -> str:
    name = f"{_PREFIX}{problem['loc'][0].upper()}" if problem["loc"] else ""
    if problem["type"] == "missing":
        return f"{name} is not set"
    return f"{name} {re.sub('^(Value error,|Input) ', '', problem['msg'])}".strip()


def web_root(api_url: str) -> str:
    if api_url.endswith("/api/v3"):
        return api_url.removesuffix("/api/v3")
    return api_url.replace("://api.", "://", 1) or "https://github.com"


def api_root(web_url: str) -> str:
    host = urlsplit(web_url).hostname or ""
    if host == "github.com" or host.endswith(".ghe.com"):
        return web_url.replace("://", "://api.", 1)
    return f"{web_url}/api/v3"
