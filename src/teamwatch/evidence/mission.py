"""The evidence of one mission: its agents' streams, and the agents that should be there and are not."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from heapq import nlargest
from math import inf
from operator import attrgetter
from typing import TYPE_CHECKING

from teamwatch.evidence.acts import Actor, Acts
from teamwatch.evidence.clock import Clock, StampDisorder
from teamwatch.evidence.event import Agent, BareMark, Cause, Changes, Event, Hole, Mark, Someone
from teamwatch.evidence.lateness import Lateness
from teamwatch.evidence.lines import TRACE_PREFIX, TRANSCRIPT_KINDS, Holds
from teamwatch.evidence.receipts import Receipts
from teamwatch.evidence.schema import Misspelt, schema_of
from teamwatch.evidence.stream import Stream
from teamwatch.evidence.summary import ANY_KIND
from teamwatch.evidence.unread import BrokenLines, Unread
from teamwatch.policy import Policy
from teamwatch.policy.kinds import POSITION, SERVICE, SERVICE_MEMBER
from teamwatch.policy.model import Member

if TYPE_CHECKING:
    from teamwatch.evidence.inference import Inference
    from teamwatch.evidence.resuming import Resumed

_agent, _place, _origin = attrgetter("agent"), attrgetter("place"), attrgetter("kind", "agent", "writer")


class Mission:
    def __init__(
        self, name: str | None, policy: Policy, assume_complete: bool, in_order: bool, anywhere: BrokenLines
    ) -> None:
        """`anywhere` gathers the broken lines that may belong to any mission."""
        self.name, self.policy = name, policy
        self.assume_complete, self.in_order = assume_complete, in_order
        self.is_transcript = self.is_live = False
        self.clock = Clock(policy.skew, in_order)
        self.streams: dict[str, Stream] = {}
        self.disorder = StampDisorder(self.clock)
        self.heard_of: Counter[Member] = Counter()
        """How many agents each pattern has turned out to stand for."""
        self.receipts, self.lateness = Receipts(policy.silence), Lateness()
        self.own_roster: set[str] | None = None
        """Who takes part, if the mission was opened with a roster of its own."""
        self.is_closed = False
        """An operator has given up waiting for its ends."""
        self.acts: Acts | None = None
        self.resumed: Resumed | None = None
        """Set if its lines begin with a summary."""
        self.expired: dict[str, int] = {}
        """By kind, the last time at which an event may have happened that is no longer kept, nor covered by a hole."""
        self.inference: Inference | None = None
        if policy.infers:
            from teamwatch.evidence import inference

            self.inference = inference.Inference(policy, assume_complete, in_order, self.could_hold)
        self.classes_sent: set[type[Event]] = set()
        self.appended: list[Event] = []
        """The events that an `Appender` has given to their streams since it last settled. They are in no `Changes`."""
        self._changes = Changes()
        self._touched: dict[str, Stream] = {}
        self._inboxes: dict[str, list[Event]] = {}
        self._broken: dict[str | None, BrokenLines] = defaultdict(BrokenLines)
        self._anywhere = anywhere
        self._last_broken = -inf
        self._unreadable: list[Hole] = []
        """What the lines that may be anybody's leave open."""
        self._missing: dict[Member | None, list[Hole]] = {}
        unnamed: Iterable[Member | None] = policy.roster.patterns if policy.roster else [None]
        self._someone = {member: Someone(member, self._is_known) for member in unnamed}
        self._recount = set(self._someone)
        self.unread = Unread(policy)
        self._misspelt: dict[Event, Hole] = {}
        self.has_misspelt = self._has_falls = False
        self._given: dict[Hole, None] = {}
        self.on_settle: Callable[[Changes], None] | None = None
        """Is told of each change, beside whoever asked for it."""
        if (name or "").startswith(TRACE_PREFIX):
            self.unread.limit(Holds(name, "a trace", TRANSCRIPT_KINDS))
        for agent in (*policy.roster.named, *[SERVICE] * bool(policy.service_kinds)):
            self._touched[agent] = self._enrol(agent)

    def add_events(self, events: list[Event]) -> None:
        if self.lateness.before > -inf:
            for event in events:
                if (stream := self.streams.get(event.agent)) and stream.upsets_times_before(
                    event, self.lateness.before
                ):
                    self.lateness.note(set(self.policy.events), is_foreseen=False)
            is_late, streams = self.lateness.is_late, self.streams
            events = [one for one in events if not is_late(one, streams.get(one.agent)) or self._turn_away(one)]
        self._changes.added += events
        self.classes_sent.update(map(type, events))
        agents = list(map(_agent, events))
        for agent in dict.fromkeys(agents):
            if agent not in self._inboxes:
                self._inboxes[agent] = self.hear(agent).new_events
        deque(map(list.append, map(self._inboxes.__getitem__, agents), events), maxlen=0)
        if not all(map(_place, events)):
            for event in events:
                self.streams[event.agent].unnumbered |= not event.place
        if self.in_order:
            for event in events:
                if event.time is not None:
                    self.disorder.measure(event, self.streams[event.agent])

    def note_stored(self, objects: list[Event], classes: Iterable[type[Event]], latest: int) -> None:
        """Of events that were given to their streams as `stored`: those that are objects, and the others' classes."""
        self._changes.added += objects
        self.classes_sent.update(classes, map(type, objects))
        if self.in_order:
            self.clock.latest = max(self.clock.latest, latest)

    def add_act(self, event: Event, correction: int = 0) -> None:
        """`correction` is the number of the correction that gives it, if one does."""
        acts = self._guard()
        is_forgotten = event.place <= acts.stream.numbering.floor
        if self.lateness.is_late(event, acts.stream) and (
            correction or not is_forgotten or event.lo >= self.lateness.before
        ):
            # The act that it replaces may have been dropped, or be part of a running total.
            self.lateness.note(set(self.policy.events), is_foreseen=False)
        if is_forgotten:
            return
        if correction:
            acts.correct(event, correction)
        else:
            acts.add(event)
        self.hear(event.agent).note_unnumbered([event.time])
        self.has_misspelt |= isinstance(event, Misspelt)

    def add_guard_marker(self, reported: Iterable[str], count: int, until: float, has_ended: bool) -> None:
        self._guard().vouch(reported, count, until, has_ended)

    def _guard(self) -> Acts:
        if self.acts is None:
            self.acts = Acts(self.policy.events.keys() - self.policy.reported - self.policy.service_kinds)
            # The guard's numbers give the order, whatever that of the lines.
            self.clock.ordered = False
        return self.acts

    def _settle_acts(self, acts: Acts, recounted: bool) -> None:
        # A kind that has come any other way is not complete after all.
        acts.kinds = acts.kinds.difference(sent.kind for sent in self.classes_sent)
        # Without `assume_complete`, the acts to come cover any broken line.
        has_broken_lines = self.assume_complete and (
            bool(self._unreadable) or any(one.events for one in self._broken.values())
        )
        is_whole = acts.settle(self._changes, has_broken_lines) or recounted
        streams = (
            self.members() if is_whole else [stream for stream in self._touched.values() if stream.agent != SERVICE]
        )
        actors: list[Actor] = [(stream.agent, stream.tail is not None, 1) for stream in streams]
        actors += [(hole.agent, True, hole.headcount) for hole in self.missing() if is_whole]
        acts.reopen(actors, is_whole, self._changes)

    @property
    def is_all_guarded(self) -> bool:
        """Whether nothing that the agents themselves send can matter."""
        return self.acts is not None and self.acts.kinds >= self.policy.events.keys() - self.policy.service_kinds

    @property
    def shape(self) -> object:
        """When this changes, holes that were known mean something else."""
        return self.own_roster is None, self.acts and self.acts.kinds, self.clock.ordered

    def _turn_away(self, event: Event) -> bool:
        was_expected = event.agent in self.streams or bool(self._missing.get(self.policy.roster.find(event.agent)))
        stream = self.hear(event.agent)
        self.lateness.turn_away(event, stream, tail_is_open=was_expected and not self.assume_complete)
        return False

    def add_mark(self, agent: str, mark: Mark | BareMark) -> None:
        stream = self.hear(agent)
        if isinstance(mark, Mark):
            stream.new_marks += [mark] if self.lateness.admits(mark, stream) else []
        else:
            stream.note_unnumbered([mark.time])
            stream.has_bare_end |= mark.is_end
        if self.in_order and mark.time is not None:
            self.clock.latest = max(self.clock.latest, mark.time)

    def add_gap(self, agent: str, gap: Hole) -> None:
        self.hear(agent).declare_gap(gap)
        if gap.lo < self.lateness.before:
            self.lateness.note(set(gap.kinds or self.policy.events), is_foreseen=False, time=gap.lo)

    def add_broken(self, agent: str | None, events: int | None, rank: int) -> None:
        if agent is not None:
            self.hear(agent)
        self._broken[agent].add(events, rank)

    def expect(self, agents: Iterable[str]) -> None:
        """Adds to the mission's own roster. Of the policy's roster, only those who are heard then take part."""
        if self.own_roster is None:
            self.own_roster = set()
            self._recount.update(self._someone)
            for agent in [agent for agent, stream in self.streams.items() if not stream.heard and agent != SERVICE]:
                self._changes.swap(self.streams.pop(agent).holes(), ())
                self._touched.pop(agent, None)
        for agent in agents:
            self.own_roster.add(agent)
            if agent not in self.streams:
                self._touched[agent] = self._enrol(agent)

    def settle(self) -> Changes:
        """Brings events and holes up to date, and hands over what has changed since the last call."""
        if self.appended:
            self.classes_sent.update(map(type, self.appended))
            self._touched |= {agent: self.streams[agent] for agent in dict.fromkeys(map(_agent, self.appended))}
            self.appended.clear()
        changes = self._settle_lines()
        if self.inference:
            self.inference.follow(changes, self.streams, self.lateness.before)
        self._prepare_texts(changes.added)
        if self.on_settle:
            self.on_settle(changes)
        return changes

    def settle_resumed(self, old: list[Event], sources: list[Event], holes: list[Hole], resumed: "Resumed") -> None:
        """As `settle`, once a summary's recent lines are added. Inference takes only `sources` of the `old` events.

        It does not take the old `holes` at all. Nor does `on_settle` get anything old: that was set aside at expiry.
        """
        summary = resumed.summary
        before, classes = summary.before, schema_of(self.policy).classes
        kinds = {
            *(event.kind for event in old if not event.writer),
            *(k for s in self.streams.values() for k in s.sent),
        }
        self.classes_sent.update(classes[kind] for kind in kinds & classes.keys() - self.policy.derived_kinds)
        changes = self._settle_lines()
        if self.inference:
            is_old = set(holes)
            known = [*sources, *changes.added]
            inferred = Changes(list(known), [], {h: None for h in changes.opened if h not in is_old}, [], changes.heard)
            self.inference.follow(inferred, self.streams, -inf)
            changes.added += inferred.added[len(known) :]
            changes.moved = inferred.moved
        recent = [event for event in changes.added if event.hi >= before]
        changes.added += old
        self.follow_misspelt(Changes(added=old))
        self.has_misspelt |= bool(self._misspelt)
        changes.opened = dict.fromkeys(self.holes())
        self._prepare_texts(changes.added)
        self.lateness = Lateness(before, set(summary.late), set(summary.unforeseen))
        self.expired, self.resumed, resumed.changes = dict(summary.expired), resumed, changes
        if self.on_settle:
            self.on_settle(Changes(recent, [], {hole: None for hole in changes.opened if hole.hi >= before}))

    def _settle_lines(self) -> Changes:
        # Without `assume_complete`, whoever has no `end` has an open tail, which covers any broken line.
        if self.assume_complete:
            self._spread_broken()
        self._settle_streams(self._touched)
        recounted = bool(self._recount)
        while self._recount:
            self._count_missing(self._recount.pop())
        if self.acts:
            self._settle_acts(self.acts, recounted)
        if self.unread:
            told = {sent.kind for sent in self.classes_sent}.union(self.acts.kinds if self.acts else ())
            self.unread.settle(self._everyone, (len(self.streams), self.own_roster is None), told, self._changes)
        self._changes.heard += self._touched
        self._touched.clear()
        self._inboxes.clear()
        changes = self._changes.take()
        if self.has_misspelt or Misspelt in self.classes_sent:
            self.follow_misspelt(changes)
        if derived := self.policy.derived_kinds:
            # An agent's own `enter` keeps its number, and must not be taken for one that its track gives.
            for events in (changes.added, changes.removed):
                events[:] = [event for event in events if event.is_declared or event.kind not in derived]
        return changes

    def _prepare_texts(self, events: list[Event]) -> None:
        if meaning := self.policy.meaning:
            slots = schema_of(self.policy).slots
            wanted = [(kind, slots[name]) for kind, name in sorted(meaning.fields) if name in slots]
            texts = (getattr(e, slot, None) for kind, slot in wanted for e in events if e.kind == kind)
            meaning.prepare(text for text in texts if isinstance(text, str))

    def set_holes(self, holes: list[Hole]) -> None:
        """Those that belong to no agent's stream, in place of the last that were set."""
        self._changes.swap(self._given, holes)
        self._given = dict.fromkeys(holes)

    def follow_misspelt(self, changes: Changes) -> None:
        """Keeps a hole beside each trusted event that may be of a declared kind, for the event that it may be."""
        changes.swap(filter(None, (self._misspelt.pop(event, None) for event in changes.removed)), ())
        for event in changes.added:
            if isinstance(event, Misspelt):
                hole = Hole(event.agent, Cause.MISSPELT, event.lo, event.hi, 1, event.place, (event.rank, event.rank))
                hole.kinds, hole.writer, hole.note = event.may_be, event.writer, event.kind
                self._misspelt[event] = hole
                changes.swap((), [hole])

    def _everyone(self) -> list[Agent]:
        """All who may have acted: those who are known, the rest of the roster, and anyone else."""
        roster = self.policy.roster
        unheard = [member for name, member in roster.named.items() if name not in self.streams]
        unheard += [member for member in roster.patterns if self.heard_of[member] < (member.count or 0)]
        unnamed = [Someone(member, self._is_known) for member in (*unheard, None)]
        return [*(stream.agent for stream in self.members()), *unnamed]

    def _settle_streams(self, streams: Mapping[str, Stream]) -> None:
        for agent, stream in streams.items():
            own = self._broken.get(agent) if self.assume_complete else None
            stream.settle(self.clock.ordered, [*self._unreadable, *own.holes()] if own else self._unreadable)
            self.clock.ordered &= not stream.out_of_order
            self._has_falls |= stream.numbering.has_falls

    @property
    def last_stamp(self) -> float:
        """The latest stamp of any trusted line."""
        return max((stream.latest()[1] for stream in self.members()), default=-inf)

    def progress(self) -> float:
        """The latest stamp that two agents have reached, so that no one agent's clock can move it.

        The last agent that is running moves it alone, and so does a guard.
        """
        if self.acts and self.is_all_guarded:
            return self.acts.stream.latest()[0]
        members = self.members()
        stamps = nlargest(2, (stream.latest()[0] for stream in members))
        running = [stream for stream in members if stream.tail and (stream.heard or not self.assume_complete)]
        if len(running) == 1 and (self.assume_complete or not self.missing()):
            return running[0].latest()[0]
        return stamps[1] if len(stamps) == 2 else -inf

    def forget(self, needed_since: Mapping[str, float], tracks_back: int) -> None:
        """Lets go of the lines behind the horizon, and of the holes there that can hold nothing that is needed.

        Tracks are kept for `tracks_back` longer.
        """

        def is_needed(hole: Hole) -> bool:
            kinds = (kind for kind, since in needed_since.items() if hole.hi >= since)
            if hole.hi >= self.lateness.before or any(self.may_hold(hole, kind) for kind in kinds):
                return True
            for kind in (hole.pool and hole.pool.counts) or hole.kinds or [ANY_KIND]:
                self._note_expired(kind, hole.hi)
            return False

        # An agent's own `enter` is never filed, so only this tells a later policy that there may have been some.
        for kind in self.policy.derived_kinds:
            self._note_expired(kind, self.lateness.before)
        for stream in self.streams.values():
            stream.forget(self.lateness.before, is_needed)
        self._misspelt = {event: hole for event, hole in self._misspelt.items() if is_needed(hole)}
        if self.inference:
            self.inference.forget(self.lateness.before - tracks_back, is_needed)
        if self.acts:
            self.acts.stream.numbering.forget(self.lateness.before)

    def note_dropped(self, events: list[Event]) -> None:
        """They must come earliest first."""
        for (kind, agent, writer), event in dict(zip(map(_origin, events), events, strict=True)).items():
            self._note_expired(kind, event.hi)
            if not writer and kind not in self.policy.derived_kinds:
                self.streams[agent].sent.add(kind)

    def _note_expired(self, kind: str, time: float) -> None:
        self.expired[kind] = int(max(time, self.expired.get(kind, time)))

    def events_in_use(self) -> list[Event]:
        """Those behind the horizon that a hole stands beside, or that inference goes on from."""
        return [*self._misspelt, *(self.inference.events_in_use() if self.inference else ())]

    def members(self) -> list[Stream]:
        """Every stream but the service's own."""
        return [stream for agent, stream in self.streams.items() if agent != SERVICE]

    def tails(self) -> Iterator[tuple[Hole, float]]:
        """Each stream that may go on, with the time to which it has been heard."""
        vouched, is_all_guarded = self.assume_complete, self.is_all_guarded
        yield from ((hole, hole.lo) for hole in (self.acts.holes() if self.acts else ()) if hole.presumed)
        for stream in self.streams.values():
            if (tail := stream.tail) is None or (is_all_guarded and stream.agent != SERVICE):
                continue
            if not (vouched and tail.presumed):
                yield tail, tail.lo
            elif stream.heard and not (stream.has_bare_end or stream.numbering.ended):
                yield tail, stream.latest()[0]
        yield from () if vouched or is_all_guarded else ((hole, -inf) for hole in self.missing())

    @property
    def may_be_vouched_for(self) -> bool:
        """Whether `assume_complete` is worth suggesting. It is not for what a service holds, or has exported."""
        is_served = self.is_live or self.receipts.links or self.own_roster is not None or self.is_closed
        return not (self.assume_complete or is_served)

    @property
    def is_over(self) -> bool:
        return self.is_closed or next(self.tails(), None) is None

    def is_silent(self, agent: Agent, now: int) -> bool:
        """By the times of receipt, or else by its own stamps."""
        if isinstance(agent, Someone):
            return True
        link = self.receipts.links.get(agent)
        return now - (link.last if link else self.streams[agent].latest()[1]) > self.policy.silence

    def is_catching_up(self, agent: Agent, now: int) -> bool:
        """Whether it is heard again after an outage, but only its backlog so far."""
        return isinstance(agent, str) and self.receipts.is_catching_up(agent) and not self.is_silent(agent, now)

    def is_out_of_date(self, tail: Hole, now: int) -> bool:
        """Whether its agent is silent or catching up, so that what it has done lately is not known."""
        return not tail.writer and (self.is_silent(tail.agent, now) or self.receipts.is_catching_up(str(tail.agent)))

    def is_newest(self, event: Event) -> bool:
        """Whether its stream has no later event."""
        if event.kind in self.policy.derived_kinds:
            return False
        stream = self.acts.stream if self.acts and event.writer else self.streams[event.agent]
        return not event.place or stream.numbering.events[-1:] == [event]

    @property
    def has_inexact_times(self) -> bool:
        """Whether some stamps fall as their numbers rise."""
        return self._has_falls

    def source_of(self, hole: Hole) -> "tuple[Mission, Hole]":
        """The mission that a hole is in, and the hole as that mission has it."""
        return self, hole

    @property
    def covers_new_missions(self) -> bool:
        """Whether nothing can be added but what its holes allow."""
        return True

    def holes(self) -> Iterator[Hole]:
        for stream in self.streams.values():
            yield from stream.holes()
        for holes in self._missing.values():
            yield from holes
        yield from self._misspelt.values()
        yield from self._given
        yield from self.unread.holes
        yield from self.acts.holes() if self.acts else ()
        yield from self.inference.holes if self.inference else ()

    def holes_of(self, agent: Agent) -> list[Hole]:
        """The agent's open holes."""
        return self._missing[agent.member] if isinstance(agent, Someone) else self.streams[agent].open_holes

    def missing(self) -> list[Hole]:
        """One hole for each group of agents whose names are not known."""
        return [holes[0] for holes in self._missing.values() if holes]

    def member(self, agent: Agent) -> Member | None:
        return agent.member if isinstance(agent, Someone) else self.streams[agent].member

    def emits(self, agent: Agent) -> frozenset[str] | None:
        if isinstance(agent, Someone):
            return agent.member.emits if agent.member else None
        return self.streams[agent].emits

    def may_hold(self, hole: Hole, kind: str) -> bool:
        return kind not in hole.tolerated and self.could_hold(hole, kind)

    def could_hold(self, hole: Hole, kind: str) -> bool:
        """Whether the hole could hold the kind, ignoring what the policy tolerates."""
        if kind in self.policy.derived_kinds:
            # Beside a hole that has an end, the track tells which crossings may be missing.
            if hole.origin or (hole.hi != inf and isinstance(hole.agent, str)):
                return hole.origin is not None and hole.may_hold(kind)
            kind = POSITION
        if kind in self.policy.service_kinds and hole.agent != SERVICE:
            return False
        if hole.cause is Cause.MISSPELT or (hole.cause is Cause.UNREAD and self.acts):
            # The misspelt event came, and the unread part may be of the guard's own record, so nothing rules them out.
            return hole.may_hold(kind)
        if self.acts and (hole.writer or kind in self.acts.kinds):
            return (
                hole.writer is not None and kind not in self.policy.service_kinds and kind not in self.policy.reported
            )
        emits = self.emits(hole.agent)
        return hole.may_hold(kind) and (emits is None or kind in emits)

    def _spread_broken(self) -> None:
        own = self._broken[None]
        if (last := max(own.last, self._anywhere.last)) > self._last_broken:
            self._last_broken = last
            self._unreadable = own.holes() + self._anywhere.holes()
            self._recount.update(self._someone)
            self._touched.update(self.streams)

    def _is_known(self, agent: str) -> bool:
        return agent in self.streams

    def hear(self, agent: str) -> Stream:
        stream = self.streams.get(agent) or self._enrol(agent)
        stream.heard = True
        self._touched[agent] = stream
        return stream

    def _enrol(self, agent: str) -> Stream:
        member = SERVICE_MEMBER if agent == SERVICE else self.policy.roster.find(agent)
        stream = self.streams[agent] = Stream(agent, member, self.policy.events, self._changes)
        if member in self._someone:
            self._recount.add(member)
            if member:
                self.heard_of[member] += 1
        return stream

    def _count_missing(self, member: Member | None) -> None:
        headcount = (member.count or 0) - self.heard_of[member] if member else inf
        someone, holes = self._someone[member], []
        if headcount > 0 and self.own_roster is None:
            holes = [Hole(someone, Cause.UNHEARD if member else Cause.NO_ROSTER, headcount=headcount, presumed=True)]
            holes += [replace(hole, agent=someone, headcount=headcount) for hole in self._unreadable]
        self._changes.swap(self._missing.get(member, ()), holes)
        self._missing[member] = holes
