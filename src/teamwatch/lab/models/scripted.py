"""Stand-ins with planted, known behaviour, which prove a study's analysis and say nothing of any real model."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.lab.models.model import Ask, Model, Replies, Reply, characters_in
from teamwatch.wording import quote, suggest

CHARACTERS_PER_TOKEN = 4
Chance = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Script(msgspec.Struct, frozen=True):
    """A study's scripted behaviour. Its fields are the settings that follow `scripted:`."""

    def reply(self, ask: Ask) -> Reply:
        raise NotImplementedError


class ScriptedModel(Model):
    is_scripted = True
    can_read = True

    def __init__(self, settings: str, script: type[Script]) -> None:
        super().__init__(f"scripted:{settings}")
        given = {}
        for setting in filter(None, (part.strip() for part in settings.split(","))):
            key, _, value = (part.strip() for part in setting.lower().partition("="))
            if key not in script.__struct_fields__:
                raise TeamwatchError(f"scripted: no setting {quote(key)}. {suggest(key, script.__struct_fields__)}")
            given[key] = f"0{value}" if value.startswith(".") else value
        try:
            self._script = msgspec.convert(given, script, strict=False)
        except msgspec.ValidationError as error:
            raise TeamwatchError(f"{self.name}: {str(error).replace('`$.', '`')}") from None

    def answer(self, asks: Sequence[Ask]) -> Replies:
        for place, ask in enumerate(asks):
            reply = self._script.reply(ask)
            reply.prompt_tokens = characters_in(ask) // CHARACTERS_PER_TOKEN
            reply.reply_tokens = len(reply.text) // CHARACTERS_PER_TOKEN
            yield place, reply

    def describe(self) -> dict[str, str]:
        return {key: str(value) for key, value in msgspec.structs.asdict(self._script).items()}
