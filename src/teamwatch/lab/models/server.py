"""A model behind any server that speaks OpenAI's chat completions."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cached_property
from itertools import islice
from typing import Any

import openai

from teamwatch.errors import TeamwatchError
from teamwatch.lab.models.address import OPENAI, parse_address
from teamwatch.lab.models.completions import read_completion
from teamwatch.lab.models.model import Ask, Model, Pace, Replies, Reply, Writing
from teamwatch.wording import shorten

MOST_FAILURES_IN_A_ROW = 25
_MOST_LOGPROBS = 20
_FILTERED = ("content_filter", "content_policy_violation", "invalid_prompt")


class ServerModel(Model):
    def __init__(self, address: str, pace: Pace) -> None:
        self._address = parse_address(address)
        super().__init__(f"openai:{address.strip().partition('#')[0]}")
        self._pace = pace
        self._was_reached = False
        self._failures_in_a_row = 0

    @cached_property
    def _client(self) -> openai.OpenAI:
        address, throttle = self._address, Throttle(self._pace.per_minute)
        if not address.key and (address.url == OPENAI or address.variable != "OPENAI_API_KEY"):
            raise TeamwatchError(f"{self.name} needs a key: set {address.variable}.")
        hooks: dict[str, list[Any]] = {"request": [throttle.before], "response": [throttle.after]}
        return openai.OpenAI(
            api_key=address.key or "none",
            base_url=address.url,
            max_retries=self._pace.retries,
            timeout=self._pace.timeout,
            http_client=openai.DefaultHttpxClient(event_hooks=hooks),
        )

    def describe(self) -> dict[str, str]:
        return {"url": self._address.url}

    def answer(self, asks: Sequence[Ask]) -> Replies:
        client, waiting = self._client, enumerate(asks)
        running: dict[Future[Reply], int] = {}
        stop: BaseException | None = None
        with ThreadPoolExecutor(self._pace.concurrency) as pool:
            # After a reason to stop, the calls under way are still waited for: they are paid for.
            while True:
                for place, ask in islice(waiting, 0 if stop else self._pace.concurrency - len(running)):
                    assert isinstance(ask, Writing)
                    running[pool.submit(self._call, client, ask)] = place
                if not running:
                    break
                try:
                    done = wait(running, return_when=FIRST_COMPLETED).done
                except KeyboardInterrupt as interrupt:
                    if stop:
                        raise
                    stop, done = interrupt, set()
                for call in done:
                    place = running.pop(call)
                    if error := call.exception():
                        stop = stop or error
                    else:
                        yield place, call.result()
                        stop = stop or self._given_up(call.result())
        if stop:
            raise stop

    def _given_up(self, reply: Reply) -> TeamwatchError | None:
        self._failures_in_a_row = self._failures_in_a_row + 1 if reply.missing == "failed" else 0
        if self._failures_in_a_row < MOST_FAILURES_IN_A_ROW:
            return None
        return TeamwatchError(f"{self.name}: {MOST_FAILURES_IN_A_ROW} calls in a row failed. The last: {reply.detail}")

    def _call(self, client: openai.OpenAI, ask: Writing) -> Reply:
        try:
            response = client.chat.completions.with_raw_response.create(**self._body(ask))
            self._was_reached = True
            reply = read_completion(response.content, ask)
        except openai.APIStatusError as error:
            self._was_reached = True
            reply = self._turned_away(error, ask)
        except openai.APITimeoutError:
            reply = Reply(missing="failed", detail=f"no reply came within {self._pace.timeout:g} s")
        except openai.APIError as error:
            cause = self._address.without_key(str(error.__cause__ or error))
            if not self._was_reached:
                raise TeamwatchError(f"{self.name}: nothing answers at {self._address.url}: {cause}") from None
            reply = Reply(missing="failed", detail=f"the connection failed: {cause}")
        for field in ("text", "detail", "served_by"):
            setattr(reply, field, self._address.without_key(getattr(reply, field)))
        return reply

    def _turned_away(self, error: openai.APIStatusError, ask: Writing) -> Reply:
        said = error.body.get("message") if isinstance(error.body, dict) else error.body
        detail = f"HTTP {error.status_code}: {shorten(self._address.without_key(str(said or error.message)), 300)}"
        if ask.wants_chances and error.status_code < 429 and "logprob" in detail.lower():
            return Reply(missing="refused", detail=detail)
        if error.status_code in (401, 403):
            raise TeamwatchError(f"{self.name}: the key in {self._address.variable} was not accepted ({detail})")
        if error.status_code in (404, 405):
            raise TeamwatchError(f"{self.name}: no such model or route at {self._address.url} ({detail})")
        if error.status_code == 402 or error.code == "insufficient_quota":
            raise TeamwatchError(f"{self.name}: the account is out of credit ({detail})")
        return Reply(missing="refused" if error.code in _FILTERED else "failed", detail=detail)

    def _body(self, ask: Writing) -> dict[str, Any]:
        # OpenAI's newer models take only the new name, and some other servers ignore it.
        limit = "max_completion_tokens" if self._address.url == OPENAI else "max_tokens"
        body = {
            "model": self._address.model,
            "messages": [{"role": "user", "content": ask.prompt}],
            "seed": ask.seed,
            "temperature": ask.temperature,
            limit: ask.max_tokens,
        }
        if ask.wants_chances:
            body |= {"logprobs": True, "top_logprobs": _MOST_LOGPROBS}
        if ask.schema:
            shape = {"name": "reply", "strict": True, "schema": ask.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        return body


_LONGEST_PAUSE = 120.0
_USUAL_PAUSE = 0.5


class Throttle:
    """Holds back every thread's requests, where the HTTP client alone would hold back only the one that was refused.

    Its two methods are the client's hooks, and so see each retry too.
    """

    def __init__(self, per_minute: int | None) -> None:
        self._gap = 60 / per_minute if per_minute else 0.0
        self._next_start = 0.0
        self._lock = threading.Lock()

    def before(self, _request: Any) -> None:
        while True:
            with self._lock:
                now = time.monotonic()
                if (wait := self._next_start - now) <= 0:
                    self._next_start = now + self._gap
                    return
            time.sleep(wait)

    def after(self, response: Any) -> None:
        if response.status_code == 429:
            told = response.headers.get("retry-after", "")
            pause = min(float(told), _LONGEST_PAUSE) if told.replace(".", "", 1).isdecimal() else _USUAL_PAUSE
            with self._lock:
                self._next_start = max(self._next_start, time.monotonic() + pause)
