"""A chat completion's body, read strictly: a compatible server may send anything."""

from math import exp

import msgspec
from msgspec import Struct

from teamwatch.lab.models.model import Reply, Writing


class _Token(Struct):
    token: str
    logprob: float | None = None


class _Place(Struct):
    top_logprobs: list[_Token] | None = None


class _Logprobs(Struct):
    content: list[_Place] | None = None


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(Struct):
    choices: list[_Choice]
    usage: _Usage | None = None
    model: str | None = None
    system_fingerprint: str | None = None


def read_completion(body: bytes, ask: Writing) -> Reply:
    try:
        completion = msgspec.json.decode(body, type=_Completion)
        choice = completion.choices[0]
    except (msgspec.DecodeError, UnicodeError, RecursionError, IndexError):
        return Reply(missing="failed", detail=f"the server's answer is no chat completion: {body[:200]!r}")
    usage = completion.usage or _Usage()
    text = choice.message.content or ""
    reply = Reply(
        text,
        # A cap must hold against a server that reports no usage.
        prompt_tokens=usage.prompt_tokens or len(ask.prompt) // 3,
        reply_tokens=usage.completion_tokens or len(text) // 3,
        likeliest=_likeliest(choice),
        served_by=" ".join(filter(None, (completion.model, completion.system_fingerprint))),
    )
    if choice.message.refusal or choice.finish_reason == "content_filter":
        reply.missing, reply.detail = "refused", choice.message.refusal or "the server's content filter stopped it"
    elif choice.finish_reason == "length":
        if not ask.is_label:
            reply.missing, reply.detail = "truncated", f"it reached the limit of {ask.max_tokens} tokens"
    elif choice.finish_reason in ("error", "abort"):
        reply.missing, reply.detail = "failed", f"the server ended the reply with `{choice.finish_reason}`"
    return reply


def _likeliest(choice: _Choice) -> dict[str, float] | None:
    if not (choice.logprobs and choice.logprobs.content and choice.logprobs.content[0].top_logprobs):
        return None
    chances: dict[str, float] = {}
    for token in choice.logprobs.content[0].top_logprobs:
        if token.logprob is not None:
            chances[token.token] = chances.get(token.token, 0.0) + exp(min(token.logprob, 0.0))
    return chances
