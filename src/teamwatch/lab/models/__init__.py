"""One layer between every study and its models: `inspect:`, `openai:`, `hf:` and `scripted:`."""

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
    if kind == "inspect" and rest:
        with needs("inspect"):
            from teamwatch.lab.models.providers import InspectModel

        return InspectModel(rest.strip(), pace)
    if kind == "hf" and rest:
        with needs("local"):
            return LocalModel(rest, pace)
    shown = quote(name.partition("@")[0] if colon else name)
    forms = "inspect:PROVIDER/NAME, openai:NAME, openai:NAME@URL, hf:NAME or scripted:SETTINGS"
    raise TeamwatchError(f"{shown} names no model. Write {forms}.")
