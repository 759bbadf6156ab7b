"""The bodies that a gateway has taken and JetStream has not yet acknowledged, in order of arrival."""

from hashlib import blake2b

from teamwatch.gateway.database import Database
from teamwatch.gateway.stream import CHANNELS, MOST_BODIES, Channel, Parcel

PARCEL_BYTES = 128 * 2**10
"""Bodies are joined up to this size. Small, since an urgent message must wait for the one on the wire."""
URGENT_SHARE = 16
"""The urgent channel has its own limit, this many times smaller, so that a full spool still takes verdicts."""


class Spool:
    def __init__(self, database: Database, limit: int) -> None:
        self._database = database
        self._limits: dict[Channel, int] = {"up": limit, "urgent": limit // URGENT_SHARE}
        self.recount()
        # With another key it is better to stop now than at each try to forward.
        for channel in CHANNELS:
            for (body,) in database.execute("SELECT body FROM spool WHERE lane = ? ORDER BY id LIMIT 1", (channel,)):
                database.cipher.decrypt(body)

    def recount(self) -> None:
        """Counts the spool's bytes again, as is needed after a failed transaction."""
        query = "SELECT coalesce(sum(length(body)), 0) FROM spool WHERE lane = ?"
        self.used: dict[Channel, int] = {
            channel: self._database.execute(query, (channel,)).fetchone()[0] for channel in CHANNELS
        }

    def take(self, channel: Channel, body: bytes) -> bool:
        """Inside a transaction. Says whether the body is now in the spool, as it may have been already."""
        body = self._database.cipher.encrypt(body)
        digest = blake2b(body, digest_size=16, person=channel.encode()).digest()
        if self._database.execute("SELECT 1 FROM spool WHERE digest = ?", (digest,)).fetchone():
            return True
        if self.used[channel] + len(body) > self._limits[channel]:
            return False
        self._database.execute("INSERT INTO spool (lane, digest, body) VALUES (?, ?, ?)", (channel, digest, body))
        self.used[channel] += len(body)
        return True

    def has_space(self, channel: Channel) -> bool:
        return self.used[channel] <= self._limits[channel] // 2

    def next_parcel(self, channel: Channel) -> Parcel | None:
        """The oldest bodies. Until `remove`, it gives the same ones under the same id, after a crash too."""
        execute = self._database.execute
        (last,) = execute("SELECT last FROM under_way WHERE lane = ?", (channel,)).fetchone() or (self._cut(channel),)
        query = "SELECT digest, body FROM spool WHERE lane = ? AND id <= ? ORDER BY id"
        if not (rows := execute(query, (channel, last)).fetchall()):
            return None
        # With the digest, not even a folder restored from a backup can give an old id to other bodies.
        content = blake2b(b"".join(digest for digest, _ in rows), digest_size=8).hexdigest()
        return Parcel(
            f"{self._database.id}-{last}-{content}", [self._database.cipher.decrypt(body) for _, body in rows]
        )

    def remove(self, channel: Channel) -> None:
        with self._database.transaction(sync=False):
            (last,) = self._database.execute("SELECT last FROM under_way WHERE lane = ?", (channel,)).fetchone()
            query = "DELETE FROM spool WHERE lane = ? AND id <= ? RETURNING length(body)"
            sizes = self._database.execute(query, (channel, last)).fetchall()
            self._database.execute("DELETE FROM under_way WHERE lane = ?", (channel,))
        self.used[channel] -= sum(size for (size,) in sizes)

    def _cut(self, channel: Channel) -> int:
        last = total = 0
        query = "SELECT id, length(body) FROM spool WHERE lane = ? ORDER BY id LIMIT ?"
        for row, size in self._database.execute(query, (channel, MOST_BODIES)).fetchall():
            if last and total + size > PARCEL_BYTES:
                break
            last, total = row, total + size
        if last:
            with self._database.transaction(sync=False):
                self._database.execute("INSERT INTO under_way VALUES (?, ?)", (channel, last))
        return last
