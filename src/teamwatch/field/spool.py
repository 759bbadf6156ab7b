"""The bodies that a gateway has taken and JetStream has not yet acknowledged, in order of arrival."""

from hashlib import blake2b

from teamwatch.field.database import Database
from teamwatch.field.stream import LANES, MOST_BODIES, Lane, Parcel

PARCEL_BYTES = 128 * 2**10
"""Bodies are joined up to this size. Small, since an urgent message must wait for the one on the wire."""
URGENT_SHARE = 16
"""The urgent lane has room of its own, this many times less, so that a spool full of events still takes verdicts."""


class Spool:
    def __init__(self, database: Database, limit: int) -> None:
        self._database = database
        self._limits: dict[Lane, int] = {"up": limit, "urgent": limit // URGENT_SHARE}
        self.recount()
        # With another key it is better to stop now than at each try to forward.
        for lane in LANES:
            for (body,) in database.execute("SELECT body FROM spool WHERE lane = ? ORDER BY id LIMIT 1", (lane,)):
                database.cipher.decrypt(body)

    def recount(self) -> None:
        """After a transaction that failed."""
        query = "SELECT coalesce(sum(length(body)), 0) FROM spool WHERE lane = ?"
        self.used: dict[Lane, int] = {lane: self._database.execute(query, (lane,)).fetchone()[0] for lane in LANES}

    def take(self, lane: Lane, body: bytes) -> bool:
        """Inside a transaction. Says whether the body is now in the spool, as it may have been already."""
        body = self._database.cipher.encrypt(body)
        digest = blake2b(body, digest_size=16, person=lane.encode()).digest()
        if self._database.execute("SELECT 1 FROM spool WHERE digest = ?", (digest,)).fetchone():
            return True
        if self.used[lane] + len(body) > self._limits[lane]:
            return False
        self._database.execute("INSERT INTO spool (lane, digest, body) VALUES (?, ?, ?)", (lane, digest, body))
        self.used[lane] += len(body)
        return True

    def has_room(self, lane: Lane) -> bool:
        return self.used[lane] <= self._limits[lane] // 2

    def next_parcel(self, lane: Lane) -> Parcel | None:
        """The oldest bodies. Until `remove`, it gives the same ones under the same id, after a crash too."""
        execute = self._database.execute
        (last,) = execute("SELECT last FROM under_way WHERE lane = ?", (lane,)).fetchone() or (self._cut(lane),)
        query = "SELECT digest, body FROM spool WHERE lane = ? AND id <= ? ORDER BY id"
        if not (rows := execute(query, (lane, last)).fetchall()):
            return None
        # With the digest, not even a folder restored from a backup can give an old id to other bodies.
        content = blake2b(b"".join(digest for digest, _ in rows), digest_size=8).hexdigest()
        return Parcel(
            f"{self._database.id}-{last}-{content}", [self._database.cipher.decrypt(body) for _, body in rows]
        )

    def remove(self, lane: Lane) -> None:
        with self._database.transaction(sync=False):
            (last,) = self._database.execute("SELECT last FROM under_way WHERE lane = ?", (lane,)).fetchone()
            query = "DELETE FROM spool WHERE lane = ? AND id <= ? RETURNING length(body)"
            sizes = self._database.execute(query, (lane, last)).fetchall()
            self._database.execute("DELETE FROM under_way WHERE lane = ?", (lane,))
        self.used[lane] -= sum(size for (size,) in sizes)

    def _cut(self, lane: Lane) -> int:
        last = total = 0
        query = "SELECT id, length(body) FROM spool WHERE lane = ? ORDER BY id LIMIT ?"
        for row, size in self._database.execute(query, (lane, MOST_BODIES)).fetchall():
            if last and total + size > PARCEL_BYTES:
                break
            last, total = row, total + size
        if last:
            with self._database.transaction(sync=False):
                self._database.execute("INSERT INTO under_way VALUES (?, ?)", (lane, last))
        return last
