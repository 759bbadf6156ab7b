"""Posts each change to a URL, in order and at least once. A receiver that is down holds up nothing else."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

from teamwatch.errors import TeamwatchError, needs
from teamwatch.service.backend import Backend, Unavailable
from teamwatch.store import StoreError

with needs("live"):
    import httpx

TIMEOUT, LONGEST_PAUSE = 10.0, 30.0
_CURSOR = "webhook"


def check_url(url: str) -> None:
    # No message repeats the URL, which often holds a secret.
    with suppress(ValueError, httpx.InvalidURL):
        if httpx.URL(url).host and urlsplit(url).scheme in ("http", "https") and urlsplit(url).port != 0:
            return
    raise TeamwatchError("--webhook takes an http:// or https:// URL.")


async def deliver(backend: Backend, url: str, first: int) -> None:
    """Goes on from the last change that was delivered or, if none ever was, from after `first`."""
    await backend.as_sole(_CURSOR, "webhook", lambda: _deliver(backend, url, first))


async def _deliver(backend: Backend, url: str, first: int) -> None:
    kept = await backend.call(lambda core: core.store.setting(_CURSOR))
    await _remember(backend, after := int(kept or first))
    async with httpx.AsyncClient(timeout=TIMEOUT) as client:
        async for change in backend.changes(after):
            assert change
            pause = 0.25
            while problem := await _post(client, url, *change):
                backend.note_source("webhook", problem)
                await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE))
            backend.note_source("webhook", "")
            if change[0] == backend.last_change or change[0] % 100 == 0:
                await _remember(backend, change[0])


async def _remember(backend: Backend, last: int) -> None:
    with suppress(StoreError, Unavailable):
        await backend.call(lambda core: core.store.set_setting(_CURSOR, str(last)))


async def _post(client: httpx.AsyncClient, url: str, number: int, change: bytes) -> str:
    """What went wrong, if anything did."""
    try:
        async with client.stream("POST", url, content=change, headers={"Content-Type": "application/json"}) as response:
            return "" if response.is_success else f"change {number} was answered with status {response.status_code}"
    except httpx.HTTPError as error:
        return f"change {number} could not be sent: {type(error).__name__}"
