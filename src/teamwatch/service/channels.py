"""Tells people of alerts and pending approvals, through Apprise. Each channel has its own place in the change log."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec

from teamwatch.errors import TeamwatchError, needs
from teamwatch.policy.model import SEVERITIES
from teamwatch.service.backend import Backend, Unavailable
from teamwatch.store import StoreError
from teamwatch.wording import plural, printable, shorten

with needs("live"):
    import apprise

LONGEST_PAUSE, MINUTE = 60.0, 60.0
MOST_LISTED = 10
"""In one message that stands for several."""
_MARKUP = {"<": "\uff1c", "@": "\uff20", "](": "] (", "://": "\uff1a//"}
"""What chat services read as a mention or a link, each with a look-alike that they do not."""


@dataclass(frozen=True)
class Settings:
    least_severity: str
    most_a_minute: int
    console: str
    """The address at which people reach the console."""


class Message(NamedTuple):
    severity: int
    title: str
    body: str


class Channel:
    def __init__(self, url: str, number: int) -> None:
        # Its log lines and its errors may repeat the URL, which holds a secret.
        logging.getLogger("apprise").disabled = True
        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(app_id="teamwatch", image_url_mask=""))
        if not self._apprise.add(url):
            raise TeamwatchError(
                f"--alert number {number} is no URL that Apprise can send to, such as slack://…, pagerduty://… "
                "or mailtos://…. A plain HTTP receiver is json://HOST/PATH, or --webhook."
            )
        self.name = f"alert channel {number} ({url.partition(':')[0]})"
        self.cursor = f"channel {sha256(url.encode()).hexdigest()[:16]}"
        # One that hangs must not use up threads that the others need.
        self._thread = ThreadPoolExecutor(1, "teamwatch alerts")

    async def send(self, message: Message) -> bool:
        kind = (
            apprise.NotifyType.FAILURE if message.severity >= SEVERITIES.index("high") else apprise.NotifyType.WARNING
        )
        notify = partial(self._apprise.notify, message.body, message.title, kind, apprise.NotifyFormat.TEXT)
        return bool(await asyncio.get_running_loop().run_in_executor(self._thread, notify))


class _Backlog:
    """The messages that wait for a channel. Past a few, only their number is kept."""

    def __init__(self) -> None:
        self.count = 0
        self._worst: list[Message] = []

    def add(self, message: Message) -> None:
        self.count += 1
        self._worst = sorted([*self._worst, message], key=lambda one: -one.severity)[:MOST_LISTED]

    def as_one(self, console: str) -> Message:
        if self.count == 1:
            return self._worst[0]
        unlisted = [f"and {self.count - MOST_LISTED:,} more"] if self.count > MOST_LISTED else []
        lines = [*(one.title for one in self._worst), *unlisted, f"{console}/"]
        return Message(self._worst[0].severity, f"{self.count:,} alerts and approvals need attention", "\n".join(lines))


async def deliver(backend: Backend, channel: Channel, settings: Settings, first: int) -> None:
    """At least once. What comes while the channel is down, or over its rate, goes out as one message afterwards."""
    await backend.as_sole(channel.cursor, channel.name, lambda: _deliver(backend, channel, settings, first))


async def _deliver(backend: Backend, channel: Channel, settings: Settings, first: int) -> None:
    after = int(await backend.call(lambda core: core.store.setting(channel.cursor)) or first)
    await _remember(backend, channel, after)
    backlog, sent_at = _Backlog(), deque[float](maxlen=settings.most_a_minute)
    not_before, pause, saved = 0.0, 0.5, after
    async for change in backend.changes(after, timeout=0.5):
        if change:
            after = change[0]
            if message := message_for(msgspec.json.decode(change[1]), settings):
                backlog.add(message)
        is_held_up = backlog.count > 1 and change is not None and after < backend.last_change
        if backlog.count and time.monotonic() >= not_before and not is_held_up:
            if not await channel.send(backlog.as_one(settings.console)):
                backend.note_source(channel.name, f"{plural(backlog.count, 'message')} could not be sent.")
                not_before = time.monotonic() + (pause := min(2 * pause, LONGEST_PAUSE))
                continue
            backend.note_source(channel.name, "")
            sent_at.append(time.monotonic())
            backlog, pause = _Backlog(), 0.5
            not_before = sent_at[0] + MINUTE if len(sent_at) == sent_at.maxlen else 0
            await _remember(backend, channel, saved := after)
        elif not backlog.count and after >= saved + 1_000:
            await _remember(backend, channel, saved := after)


async def _remember(backend: Backend, channel: Channel, last: int) -> None:
    with suppress(StoreError, Unavailable):
        await backend.call(lambda core: core.store.set_setting(channel.cursor, str(last)))


def message_for(change: dict[str, Any], settings: Settings) -> Message | None:
    """An acknowledged alert that reopens is in someone's hands already, so it is not sent again."""
    is_alert = change["type"] == "alert" and change["state"] == "open" and change["previous"] in (None, "resolved")
    if not (is_alert or change["type"] == "approval"):
        return None
    if (rank := SEVERITIES.index(change["severity"])) < SEVERITIES.index(settings.least_severity):
        return None
    where = "" if change["mission"] is None else f" in {shorten(change['mission'])}"
    if is_alert:
        title = f"{change['rule']} is broken{' again' * bool(change['previous'])}{where}"
        title += f", for {change['subject']}" if change["subject"] else ""
        lines, place = [change["about"], change["message"]], {"alert": change["alert"]}
    else:
        title = f"{shorten(change['agent'])} needs approval for {change['kind']}{where}"
        lines, place = [change["reason"]], {"pending": change["pending"]}
    body = [*(_as_text(line) for line in lines if line), f"{settings.console}/#{urlencode(place)}"]
    return Message(rank, f"{change['severity']}: {_as_text(title)}", "\n".join(body))


def _as_text(text: str) -> str:
    text = printable(" ".join(text.split()))
    for markup, harmless in _MARKUP.items():
        text = text.replace(markup, harmless)
    return text


def channels_of(urls: Sequence[str]) -> list[Channel]:
    return [Channel(url, number) for number, url in enumerate(dict.fromkeys(urls), 1)]
