"""The workers' own secret. Gateways hold the NATS token too, and must not answer, command or leave a checkpoint."""

import hmac
from collections.abc import Mapping
from hashlib import sha256

from teamwatch.errors import TeamwatchError
from teamwatch.service.access import SHORTEST_TOKEN

VARIABLE = "TEAMWATCH_WORKER_SECRET"


class Secret:
    def __init__(self, environment: Mapping[str, str], is_needed: bool) -> None:
        self._key = environment.get(VARIABLE, "").encode(errors="surrogateescape")
        if (self._key or is_needed) and len(self._key) < SHORTEST_TOKEN:
            why = "" if self._key else "where there are tokens, NATS logins or keys, "
            raise TeamwatchError(
                f"{why}{VARIABLE} needs at least {SHORTEST_TOKEN} characters, the same for every worker."
                " `openssl rand -hex 24` makes one."
            )
        self.mark = self.seal("mark", b"")[:8]
        """Tells two secrets apart."""

    def seal(self, purpose: str, content: bytes) -> str:
        return hmac.new(self._key, b"%s\n%s" % (purpose.encode(errors="replace"), content), sha256).hexdigest()

    def has_sealed(self, purpose: str, content: bytes, seal: str | None) -> bool:
        return hmac.compare_digest(self.seal(purpose, content).encode(), (seal or "").encode(errors="replace"))
