"""The App as GitHub has it: its key, permissions, events, webhook and installations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from bot.doctor.diagnosis import Diagnosis, broken, doubtful, fine
from bot.errors import LocksightError
from bot.github.api import Api, GitHubError, Resource
from bot.github.app import AppIdentity, Installation
from bot.github.deliveries import list_attempts
from bot.github.manifest import load_manifest
from bot.github.owners import Owners
from bot.services import Services
from bot.settings import Settings

_LEVELS = {"read": 1, "write": 2}
_COME_WITH_CHECKS = ("check_run", "check_suite")
_PERMISSIONS_PAGE = "in the App's settings, under Permissions & events"


class _Hook(Resource):
    url: str = ""
    content_type: str = "json"
    secret: str = ""


def examine_app(services: Services) -> Iterator[Diagnosis]:
    try:
        app = services.github.identity
    except LocksightError as error:
        yield broken("GitHub App", str(error), _mend_for_sign_in(str(error), services.settings))
        return
    yield fine("GitHub App", f"GitHub accepts the key as {app.slug}'s.")
    yield from _examine_permissions(app)
    try:
        with services.github.api() as api:
            yield from _examine_installations(api, app, services)
            yield from _examine_webhook(api, services.settings)
    except LocksightError as error:
        yield broken("GitHub App", str(error), "Try again later.")


def _mend_for_sign_in(complaint: str, settings: Settings) -> str:
    if "('iat')" in complaint or "('exp')" in complaint:
        return "Set this machine's clock."
    if "answered 401" in complaint or "Integration not found" in complaint:
        return "Check that LOCKSIGHT_APP_ID and the private key belong to the same App."
    return f"Check LOCKSIGHT_GITHUB_URL, and that this machine reaches {settings.github_api_url}."


def _lacking(granted: Mapping[str, str], wanted: Mapping[str, str]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ').capitalize()}: {level}"
        for name, level in wanted.items()
        if _LEVELS.get(granted.get(name, ""), 0) < _LEVELS.get(level, 0)
    )


def _examine_permissions(app: AppIdentity) -> Iterator[Diagnosis]:
    manifest = load_manifest()
    if lacking := _lacking(app.permissions, manifest["default_permissions"]):
        yield broken("Permissions", f"The App lacks {lacking}.", f"Add that {_PERMISSIONS_PAGE}.")
    elif app.permissions["contents"] == "write":
        yield fine("Permissions", "Complete; fixed threads are resolved.")
    else:
        yield fine("Permissions", "Complete; resolving fixed threads would need Contents: write.")
    received = (*app.events, *_COME_WITH_CHECKS)
    if unheard := [event for event in manifest["default_events"] if event not in received]:
        finding = f"The App does not receive {', '.join(unheard)}."
        yield broken("Events", finding, f"Subscribe {_PERMISSIONS_PAGE}.")


def _examine_installations(api: Api, app: AppIdentity, services: Services) -> Iterator[Diagnosis]:
    installations = list(api.pages(Installation, "/app/installations"))
    if not installations:
        mend = f"Install it at {app.html_url}/installations/new"
        yield broken("Installations", "The App is installed nowhere.", mend)
    served = [each for each in installations if _is_served(each, services)]
    if ignored := sorted(each.owner for each in installations if each not in served):
        finding = f"These are ignored: {', '.join(ignored[:20])}."
        mend = "Add those that you mean to serve to LOCKSIGHT_ALLOWED_OWNERS."
        yield (doubtful if served else broken)("Installations", finding, mend)
    for each in served:
        mend = f"An owner of {each.owner} can mend that in its settings, under GitHub Apps."
        if each.suspended_at:
            yield broken("Installations", f"{each.owner} has suspended the App.", mend)
        elif lacking := _lacking(each.permissions, app.permissions):
            yield broken("Installations", f"{each.owner} has not accepted {lacking}.", mend)
        else:
            yield fine("Installations", f"{each.owner} is served.")


def _is_served(installation: Installation, services: Services) -> bool:
    try:
        services.database.require_existing()
        return services.owners.includes(installation.owner, installation.owner_id)
    except LocksightError:  # There is no database yet to say who has been renamed.
        by_name = Owners(services.settings.allowed_owners, services.github)
        return by_name.includes(installation.owner, installation.owner_id)


def _examine_webhook(api: Api, settings: Settings) -> Iterator[Diagnosis]:
    try:
        hook = api.get(_Hook, "/app/hook/config")
    except GitHubError:
        hook = _Hook()
    wanted = f"{settings.public_url or 'https://YOUR-HOST'}/webhook"
    if not urlsplit(hook.url).path.endswith("/webhook"):
        finding = f"Events go to {hook.url or 'no address'}."
        yield broken("Webhook", finding, f"In the App's settings, set the webhook to {wanted}")
    elif settings.public_url and hook.url != wanted:
        finding = f"Events go to {hook.url}, not to {wanted}."
        yield doubtful("Webhook", finding, "Correct the App's settings or LOCKSIGHT_PUBLIC_URL.")
    if not settings.public_url:
        finding = "Check runs cannot link to the audit log."
        yield doubtful("Address", finding, "Set LOCKSIGHT_PUBLIC_URL to this server's address.")
    if hook.url:
        yield _examine_last_delivery(api, hook)


def _examine_last_delivery(api: Api, hook: _Hook) -> Diagnosis:
    last = next(list_attempts(api), None)
    if hook.content_type != "json":
        return broken("Webhook", "Events are not sent as JSON.", "Set the content type to JSON.")
    if not hook.secret or (last and last.status_code == 401):
        mend = "Give the App and LOCKSIGHT_WEBHOOK_SECRET the same secret."
        return broken("Webhook", "GitHub does not sign events with this server's secret.", mend)
    if last is None:
        return fine("Webhook", "GitHub has sent no event lately.")
    if 200 <= last.status_code < 300:
        return fine("Webhook", "The last event arrived.")
    answer = f"status {last.status_code}" if last.status_code else "no answer"
    mend = f"Check that `locksight serve` runs, and that GitHub can reach {hook.url}"
    return broken("Webhook", f"The last event got {answer}.", mend)
