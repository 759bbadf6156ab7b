"""A model of any provider, through Inspect's model layer, which knows the settings that each one takes."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from functools import cache, cached_property
from math import ceil, exp
from typing import Any, TypeVar
from urllib.parse import urlsplit

from inspect_ai.model import GenerateConfig, ModelOutput, ResponseSchema, get_model
from inspect_ai.model import Model as Provided
from inspect_ai.util import JSONSchema

from teamwatch.errors import TeamwatchError
from teamwatch.lab.models.address import without_key
from teamwatch.lab.models.model import Pace, Reply, Writing
from teamwatch.lab.models.remote import MOST_LOGPROBS, RemoteModel, Throttle
from teamwatch.wording import shorten

_Value = TypeVar("_Value")
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_MARKUP = re.compile(r"\[/?(bold|blue)[\w ]*\]")
_MOST_REMARKS = 5


class InspectModel(RemoteModel):
    def __init__(self, name: str, pace: Pace) -> None:
        # The name is saved with the run, and a URL may hold a secret.
        if not re.fullmatch(r"[\w.-]+/[^\s#?]+", name) or "://" in name:
            raise TeamwatchError(
                "write inspect:PROVIDER/NAME, such as inspect:google/gemini-2.5-flash. "
                "Its key and any URL come from the provider's environment variables."
            )
        super().__init__(f"inspect:{name}", pace)
        self._throttle = Throttle(pace.per_minute)
        # Providers name their variables as they like, and some read several.
        self._keys = {value.strip() for variable, value in os.environ.items() if _SECRET_NAME.search(variable)}

    @cached_property
    def _model(self) -> Provided:
        pace = self._pace
        config = GenerateConfig(
            max_retries=pace.retries, attempt_timeout=ceil(pace.timeout), max_connections=pace.concurrency
        )

        async def opened() -> Provided:
            return get_model(self.name.removeprefix("inspect:"), config=config, memoize=False)

        try:
            model = self._run(opened())
        except Exception as error:
            raise TeamwatchError(f"{self.name}: {_MARKUP.sub('', self._brief(error))}") from None
        self._keys = self._keys | {model.api.api_key or ""}
        return model

    def describe(self) -> dict[str, str]:
        url = urlsplit(self._model.api.base_url or "")
        return {"url": self._hidden(f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}")} if url.netloc else {}

    def _connect(self) -> Callable[[Writing], Reply]:
        model = self._model
        return lambda ask: self._call(model, ask)

    def _call(self, model: Provided, ask: Writing) -> Reply:
        self._throttle.before(None)
        try:
            reply = _reply(self._run(model.generate(ask.prompt, config=_config(ask))), ask)
            self._was_reached = True
        except Exception as error:
            reply = self._failure(error, ask)
        for field in ("text", "detail", "served_by"):
            setattr(reply, field, self._hidden(getattr(reply, field)))
        return reply

    def _failure(self, error: BaseException, ask: Writing) -> Reply:
        # Inspect wraps the provider's error: after its last retry, or to add the whole request to it.
        while type(error).__name__ in ("RetryError", "ModelGenerateError") and error.__cause__:
            error = error.__cause__
        code, said = getattr(error, "code", None), self._brief(error)
        if isinstance(status := getattr(error, "status_code", code), int):
            self._was_reached = True
            return self._turned_away(ask, status, code, said, "the key", "the provider")
        if "Timeout" in type(error).__name__:
            return Reply(missing="failed", detail=f"no reply came within {self._pace.timeout:g} s")
        if not self._was_reached and "Connect" in type(error).__name__:
            raise TeamwatchError(f"{self.name}: nothing answers: {said}") from None
        return Reply(missing="failed", detail=f"{type(error).__name__}: {said}")

    def _run(self, work: Coroutine[Any, Any, _Value]) -> _Value:
        """Inspect says in a logged warning that it has dropped a setting, such as a temperature."""

        async def listening() -> _Value:
            _listener.set(self._remark)
            return await work

        return asyncio.run_coroutine_threadsafe(listening(), _loop()).result()

    def _remark(self, warning: str) -> None:
        if (remark := f"Inspect says: {self._brief(warning)}") not in self.remarks:
            self.remarks = [*self.remarks, remark][:_MOST_REMARKS]

    def _brief(self, said: object) -> str:
        return shorten(" ".join(self._hidden(str(said)).split()), 300)

    def _hidden(self, text: str) -> str:
        for key in sorted(self._keys, key=len, reverse=True):
            text = without_key(key, text)
        return text


_listener: ContextVar[Callable[[str], None]] = ContextVar("the model whose call is under way")


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if listener := _listener.get(None):
            listener(record.getMessage())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the process, since Inspect's clients and limits belong to the loop that first used them."""
    logging.getLogger("inspect_ai").addHandler(_Warnings(logging.WARNING))
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="teamwatch inspect", daemon=True).start()
    return loop


def _config(ask: Writing) -> GenerateConfig:
    config = GenerateConfig(seed=ask.seed, temperature=ask.temperature, max_tokens=ask.max_tokens)
    if ask.wants_chances:
        config.logprobs, config.top_logprobs = True, MOST_LOGPROBS
    if ask.schema:
        shape = JSONSchema.model_validate(ask.schema)
        config.response_schema = ResponseSchema(name="reply", json_schema=shape, strict=True)
    return config


def _reply(output: ModelOutput, ask: Writing) -> Reply:
    if not output.choices:
        return Reply(missing="failed", detail=output.error or "the provider's answer holds no reply")
    choice, usage = output.choices[0], output.usage
    text, parts = choice.message.text, choice.message.content
    # A cap must hold against a provider that reports no usage. Inspect counts cached tokens apart.
    prompt = usage and usage.input_tokens + (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
    written = usage and max(usage.output_tokens, usage.total_tokens - (prompt or 0))
    reply = Reply(
        text,
        prompt_tokens=prompt or len(ask.prompt) // 3,
        reply_tokens=written or len(text) // 3,
        served_by=output.model,
    )
    if choice.logprobs and choice.logprobs.content and (tokens := choice.logprobs.content[0].top_logprobs):
        reply.likeliest = {}
        for token in tokens:
            reply.likeliest[token.token] = reply.likeliest.get(token.token, 0.0) + exp(min(token.logprob, 0.0))
    if choice.stop_reason == "content_filter" or any(getattr(part, "refusal", False) for part in parts):
        reply.text, reply.missing, reply.detail = "", "refused", text or "the provider's content filter stopped it"
    elif choice.stop_reason == "model_length":
        reply.text, reply.missing, reply.detail = "", "failed", "the prompt is too long for the model"
    elif choice.stop_reason == "max_tokens":
        if not ask.is_label:
            reply.missing, reply.detail = "truncated", f"it reached the limit of {ask.max_tokens} tokens"
    elif output.error or choice.stop_reason == "unknown":
        reply.missing, reply.detail = "failed", output.error or "the provider did not say that the reply was whole"
    return reply
