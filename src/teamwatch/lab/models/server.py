"""A model behind any server that speaks OpenAI's chat completions."""

import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import openai

from teamwatch.errors import TeamwatchError
from teamwatch.lab.models.address import OPENAI, parse_address
from teamwatch.lab.models.completions import read_completion
from teamwatch.lab.models.model import Pace, Reply, Writing
from teamwatch.lab.models.remote import MOST_LOGPROBS, RemoteModel, Throttle
from teamwatch.wording import shorten

_SETTING = re.compile(r"\b(seed|temperature|max_tokens)\b")
_USE_INSPECT = "If the model takes no such setting, name it as inspect:PROVIDER/NAME, which adapts to each provider."


class ServerModel(RemoteModel):
    def __init__(self, address: str, pace: Pace) -> None:
        self._address = parse_address(address)
        super().__init__(f"openai:{address.strip().partition('#')[0]}", pace)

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

    def _connect(self) -> Callable[[Writing], Reply]:
        return partial(self._call, self._client)

    def _call(self, client: openai.OpenAI, ask: Writing) -> Reply:
        try:
            response = client.chat.completions.with_raw_response.create(**self._body(ask))
            self._was_reached = True
            reply = read_completion(response.content, ask)
        except openai.APIStatusError as error:
            self._was_reached = True
            reply = self._status_error(error, ask)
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

    def _status_error(self, error: openai.APIStatusError, ask: Writing) -> Reply:
        address, said = self._address, error.body.get("message") if isinstance(error.body, dict) else error.body
        said = shorten(address.without_key(str(said or error.message)), 300)
        if error.status_code in (400, 422) and _SETTING.search(said):
            said = f"{said.rstrip('.')}. {_USE_INSPECT}"
        return self._turned_away(
            ask, error.status_code, error.code, said, f"the key in {address.variable}", address.url
        )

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
            body |= {"logprobs": True, "top_logprobs": MOST_LOGPROBS}
        if ask.schema:
            shape = {"name": "reply", "strict": True, "schema": ask.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        return body
