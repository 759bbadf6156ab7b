"""Which model a request is about to go to.

A hook is shown only the agent's own `model`, which `RunConfig.model` or a model provider may replace. The SDK has no
public way to tell, so this watches the one step between its choice of a model and the hook. Where that step is not
seen, as it may not be in a later SDK, the model is not known.
"""

from collections.abc import Mapping
from contextvars import ContextVar
from functools import wraps
from typing import Any

from agents import Agent, ModelSettings
from agents.run_internal import run_loop

from teamwatch.readers.usage import first_text

_STEP = "get_model_settings"
_chosen: ContextVar[tuple[object, str | None] | None] = ContextVar("teamwatch model", default=None)


def watch_models() -> None:
    """It changes nothing that the SDK does, and can be repeated."""
    step = getattr(run_loop, _STEP, None)
    if step is None or getattr(step, "is_watched", False):
        return

    @wraps(step)
    def watched(*args: Any, **kwargs: Any) -> Any:
        settings = step(*args, **kwargs)
        match args:
            case agent, _, model, *_:
                _chosen.set((agent, _name(model, settings, kwargs.get("prompt"))))
            case _:
                _chosen.set(None)
        return settings

    vars(watched)["is_watched"] = True
    setattr(run_loop, _STEP, watched)


def model_of(agent: Agent[Any]) -> str | None:
    """Call it from `on_llm_start`. None if it is not known."""
    chosen = _chosen.get()
    return chosen[1] if chosen and chosen[0] is agent else None


def _name(model: object, settings: ModelSettings, prompt: object) -> str | None:
    for extra in (settings.extra_body, settings.extra_args):
        if isinstance(extra, Mapping) and "model" in extra:
            return first_text(extra["model"])
    # A prompt that is stored with OpenAI names its own model, unless the agent or the run does.
    if prompt is not None and not getattr(model, "_model_is_explicit", True):
        return None
    return first_text(getattr(model, "model", None))
