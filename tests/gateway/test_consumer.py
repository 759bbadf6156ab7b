"""The consumer against a real nats-server. A stand-in for the back end lets each test say when storing fails."""

import asyncio
import json
import shutil
import signal
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

from nats.js.api import AckPolicy
from nats.js.errors import APIError

from teamwatch.fabric.wire import Receipt, Reply
from teamwatch.gateway.consumer import consume
from teamwatch.gateway.settings import NatsSettings
from teamwatch.gateway.stream import Parcel, ensure_stream
from teamwatch.service.backend import Unavailable
from tests.gateway.peers import on_nats

RECEIPTS = "teamwatch.receipts.g"


class Store:
    def __init__(self, store_id, stalls_at=None, is_shared=False):
        self.is_shared = is_shared
        self.store_id, self.stalls_at, self.is_full = store_id, stalls_at, False
        self.stored, self.problem, self.is_stalled = {}, None, False
        self.heartbeat_requests = SimpleNamespace(relays=set())

    @property
    def bodies(self):
        return list(self.stored.values())

    async def submit(self, body, lasting_id=None):
        if self.is_full:
            raise Unavailable("the disk is full")
        if body == self.stalls_at or (self.is_stalled and body != b"urgent"):
            self.is_stalled = True
            await asyncio.Future()
        self.stored.setdefault(lasting_id, body)
        return Reply(0, receipts=[Receipt(body.decode()[:9], self.store_id)])

    def note_source(self, _name, problem):
        self.problem = problem


@asynccontextmanager
async def consuming(store, url, **settings):
    task = asyncio.create_task(consume(store, NatsSettings(url, **settings)))
    try:
        yield store
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


async def publish(client, *bodies, channel="up"):
    parcel = Parcel(f"id-{bodies[0][:9].decode()}", list(bodies), RECEIPTS)
    await client.jetstream().publish(f"teamwatch.{channel}", b"".join(bodies), headers=parcel.headers)


async def listen(client):
    heard = []

    async def hear(message):
        heard.extend((receipt["mission"], receipt["agent"]) for receipt in json.loads(message.data))

    await client.subscribe(RECEIPTS, cb=hear)
    await ensure_stream(client.jetstream(), NatsSettings(""))
    return heard


def test_all_see_one_order_a_stalled_one_delays_no_other_and_only_the_first_answers(brokers):
    url, bodies = brokers.nats_url, [b"%d" % n for n in range(120)]

    async def scene(client):
        heard = await listen(client)
        async with consuming(Store("slow", b"7"), url, read_only=True) as slow, consuming(Store("main"), url) as main:
            for n in range(0, 100, 2):
                await publish(client, *bodies[n : n + 2])
            await until(lambda: len(heard) == 100 and slow.is_stalled)
            await publish(client, b"urgent", channel="urgent")
            await until(lambda: b"urgent" in slow.bodies and b"urgent" in main.bodies)
        assert slow.bodies == [*bodies[:7], b"urgent"]
        for each in bodies[100:]:
            await publish(client, each)
        slow.stalls_at, slow.is_stalled = None, False
        async with (
            consuming(slow, url, read_only=True),
            consuming(Store("late"), url, read_only=True) as late,
            consuming(main, url),
        ):
            await until(lambda: all(len(store.bodies) == 121 for store in (slow, late, main)))
        for store in (slow, late, main):
            assert [each for each in store.bodies if each != b"urgent"] == bodies
        assert {mission for mission, _ in heard} == {"main"}

    on_nats(url, scene)


def test_replicas_divide_the_messages_and_take_over_those_of_one_that_stalls(brokers):
    url, bodies = brokers.nats_url, [b"%d" % n for n in range(60)]

    async def scene(client):
        await listen(client)
        # As version 0.1 made it.
        await client.jetstream().add_consumer(
            "teamwatch", durable_name="main-up", filter_subject="teamwatch.up", ack_policy=AckPolicy.ALL
        )
        async with consuming(Store("main", bodies[0], is_shared=True), url) as stalled:
            await publish(client, bodies[0])
            await until(lambda: stalled.is_stalled)
            one, two = (Store("main", is_shared=True) for _ in range(2))
            async with consuming(one, url), consuming(two, url):
                await until(lambda: one.problem == two.problem == "")
                for each in bodies[1:]:
                    await publish(client, each)
                    await until(lambda: len(one.bodies + two.bodies) >= int(each))  # noqa: B023
                await until(lambda: bodies[0] in one.bodies + two.bodies)
        assert sorted(one.bodies + two.bodies) == sorted(bodies)
        assert min(len(one.bodies), len(two.bodies)) > 10

    on_nats(url, scene)


def test_what_cannot_be_stored_is_neither_acknowledged_nor_answered(brokers):
    async def scene(client):
        heard, store = await listen(client), Store("main")
        store.is_full = True
        await publish(client, b"a", b"b")
        async with consuming(store, brokers.nats_url):
            await until(lambda: "the disk is full" in (store.problem or ""))
            assert (await client.jetstream().consumer_info("teamwatch", "main-up")).num_ack_pending == 1
            assert heard == []
            store.is_full = False
            await until(lambda: len(heard) == 2)
            assert (store.stored, store.problem) == ({"id-a/0": b"a", "id-a/1": b"b"}, "")

    on_nats(brokers.nats_url, scene)


def test_a_consumer_or_stream_that_vanishes_is_made_again(brokers):
    async def scene(client):
        jetstream = client.jetstream()
        async with consuming(Store("main"), brokers.nats_url) as store:
            await until(lambda: store.problem == "")
            await publish(client, b"a")
            await until(lambda: store.bodies)
            await jetstream.delete_consumer("teamwatch", "main-up")
            await publish(client, b"b")
            await until(lambda: b"b" in store.bodies)
            await jetstream.delete_stream("teamwatch")
            async with asyncio.timeout(60):
                while not await jetstream.streams_info():
                    await asyncio.sleep(0.05)
            await publish(client, b"c")
            await until(lambda: b"c" in store.bodies)
            assert store.bodies == [b"a", b"b", b"c"]

    on_nats(brokers.nats_url, scene)


def test_room_is_made_from_what_the_service_has_stored_and_nothing_else(brokers, capsys):
    url, bodies = brokers.nats_url, [b"%09d" % n + bytes(9000) for n in range(16)]

    async def fill(client, waiting):
        with suppress(APIError):
            while waiting:
                await publish(client, waiting[0])
                del waiting[0]

    async def scene(client):
        waiting, jetstream = list(bodies), client.jetstream()
        await ensure_stream(jetstream, NatsSettings(url, stream_bytes=100_000))
        await fill(client, waiting)
        assert waiting
        async with consuming(Store("slow", bodies[0]), url, read_only=True):
            async with consuming(Store("main", bodies[0]), url) as main:
                await until(lambda: main.is_stalled)
            assert (await jetstream.stream_info("teamwatch")).state.first_seq == 1
            async with consuming(Store("main"), url) as main, asyncio.timeout(60):
                while main.bodies != bodies:
                    await fill(client, waiting)
                    await asyncio.sleep(0.1)

    on_nats(url, scene)
    assert '"slow-up" lags' in capsys.readouterr().err


def test_a_message_that_went_to_a_dead_connection_is_stored_in_its_place(brokers):
    async def scene(client):
        async with consuming(Store("main"), brokers.nats_url) as store:
            await until(lambda: store.problem == "")
            store.is_full = True
            await publish(client, b"a")
            await until(lambda: store.problem)
            # As a pull would that the server still holds from before a link failed.
            await publish(client, b"b")
            thief = await client.jetstream().pull_subscribe_bind("main-up", "teamwatch")
            while (await thief.fetch(1, timeout=60))[0].data != b"b":
                pass
            await publish(client, b"c")
            store.is_full = False
            await until(lambda: b"c" in store.bodies)
            assert store.bodies == [b"a", b"b", b"c"]

    on_nats(brokers.nats_url, scene)


def test_it_goes_on_after_the_stream_has_lost_its_tail(tmp_path, brokers):
    store, url, nats = Store("main"), brokers.nats_url, brokers.nats

    def pass_on(*bodies):
        async def scene(client):
            async with consuming(store, url):
                await until(lambda: store.problem == "")
                for each in bodies:
                    await publish(client, each)
                await until(lambda: bodies[-1] in store.bodies)

        store.problem = None
        on_nats(url, scene)
        nats.popen.send_signal(signal.SIGINT)
        nats.popen.wait(60)

    pass_on(b"a")
    (messages,) = (tmp_path / "brokers").rglob("msgs")
    shutil.copytree(messages, tmp_path / "synced")
    nats.start()
    pass_on(b"b", b"c")
    shutil.rmtree(messages)
    shutil.copytree(tmp_path / "synced", messages)
    nats.start()
    pass_on(b"d")
    assert store.bodies == [b"a", b"b", b"c", b"d"]
