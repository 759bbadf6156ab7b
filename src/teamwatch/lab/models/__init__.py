"""One layer between every study and its models: `openai:`, `hf:` and `scripted:`."""

from teamwatch.errors import TeamwatchError, needs
from teamwatch.lab.models.local import LocalModel
from teamwatch.lab.models.model import Model, Pace
from teamwatch.lab.models.scripted import Script, ScriptedModel
from teamwatch.wording import quote


def open_model(name: str, script: type[Script], pace: Pace) -> Model:
    """Loads and calls nothing yet. `script` is what `scripted:` means in this study."""
    kind, colon, rest = name.strip().partition(":")
    kind = kind.lower()
    if kind == "scripted":
        return ScriptedModel(rest, script)
    if kind == "openai" and rest:
        from teamwatch.lab.models.server import ServerModel

        return ServerModel(rest, pace)
    if kind == "hf" and rest:
        with needs("local"):
            return LocalModel(rest, pace)
    shown = quote(name.partition("@")[0] if colon else name)
    raise TeamwatchError(f"{shown} names no model. Write openai:NAME, openai:NAME@URL, hf:NAME or scripted:SETTINGS.")
