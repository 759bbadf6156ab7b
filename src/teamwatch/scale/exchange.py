"""One worker's question to another, over NATS. The answer's first piece comes at once, and its last is sealed."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec

from teamwatch.errors import TeamwatchError, needs
from teamwatch.scale.messages import VERSION, Answer, Question
from teamwatch.scale.secret import VARIABLE, Secret
from teamwatch.service.backend import Unavailable

with needs("live"):
    from nats.aio.client import Client
    from nats.aio.msg import Msg
    from nats.errors import Error as NatsError
    from nats.errors import NoRespondersError

SIGN_OF_LIFE = 2.0
PATIENCE = {"status": 5.0, "ages": 60.0, "report": 300.0, "scene": 60.0}
_SEAL, _FROM = "Teamwatch-Seal", "Teamwatch-From"


class Exchange:
    def __init__(self, client: Client, stream: str, secret: Secret) -> None:
        self.client, self._stream, self._secret = client, stream, secret

    async def answer_for(self, part: int, answer: Callable[[Question], Awaitable[Answer]]) -> None:
        """Until cancelled."""
        subscription = await self.client.subscribe(self._subject(part))
        async with asyncio.TaskGroup() as replies:
            async for message in subscription.messages:
                if message.reply.startswith("_INBOX."):
                    replies.create_task(self._reply(message, answer))

    async def _reply(self, message: Msg, answer: Callable[[Question], Awaitable[Answer]]) -> None:
        inbox, data, size = message.reply, b"", self.client.max_payload - 1024
        # Two workers may have one part for a while, and their pieces must not mix.
        headers = {_FROM: self.client.new_inbox()}
        with suppress(NatsError, OSError):
            await self.client.publish(inbox, headers=headers)
            if self._secret.has_sealed(f"question {inbox}", message.data, (message.headers or {}).get(_SEAL)):
                with suppress(msgspec.MsgspecError, ValueError, TeamwatchError, Unavailable):
                    data = msgspec.json.encode(await answer(msgspec.json.decode(message.data, type=Question)))
            for start in range(0, len(data), size):
                await self.client.publish(inbox, data[start : start + size], headers=headers)
            await self.client.publish(inbox, headers=headers | {_SEAL: self._secret.seal(f"answer {inbox}", data)})

    async def ask(self, part: int, question: Question) -> Answer | str:
        """Or why there is no answer."""
        try:
            inbox, pieces, seal = await self._converse(part, question)
        except NoRespondersError:
            return "is not there"
        except TimeoutError:
            return "does not answer in time"
        except (NatsError, OSError):
            return "cannot be asked"
        if not self._secret.has_sealed(f"answer {inbox}", data := b"".join(pieces), seal):
            return f"has another {VARIABLE}"
        with suppress(msgspec.MsgspecError, ValueError):
            if (answer := msgspec.json.decode(data, type=Answer)).version == VERSION:
                return answer
        return "gives no answer that this teamwatch can read"

    async def _converse(self, part: int, question: Question) -> tuple[str, list[bytes], str]:
        inbox, data = self.client.new_inbox(), msgspec.json.encode(question)
        subscription = await self.client.subscribe(inbox)
        try:
            headers = {_SEAL: self._secret.seal(f"question {inbox}", data)}
            await self.client.publish(self._subject(part), data, inbox, headers)
            if not (sender := ((await subscription.next_msg(SIGN_OF_LIFE)).headers or {}).get(_FROM)):
                raise NoRespondersError
            pieces = []
            async with asyncio.timeout(PATIENCE[question.about]):
                while True:
                    piece = await subscription.next_msg(None)
                    if (headers := piece.headers or {}).get(_FROM) == sender:
                        pieces.append(piece.data)
                        if _SEAL in headers:
                            return inbox, pieces, headers[_SEAL]
        finally:
            with suppress(NatsError):
                await subscription.unsubscribe()

    def _subject(self, part: int) -> str:
        return f"{self._stream}.workers.{part}"
