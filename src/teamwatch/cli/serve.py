"""`teamwatch serve`."""

import os
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any

from teamwatch.cli import options
from teamwatch.errors import TeamwatchError, needs
from teamwatch.gateway.settings import NatsSettings, add_nats_options, nats_settings
from teamwatch.paths import resolved
from teamwatch.policy import Policy, load_policy
from teamwatch.policy.model import SEVERITIES
from teamwatch.policy.source import composed
from teamwatch.scale.division import Division, read_part

if TYPE_CHECKING:
    from teamwatch.scale.worker import WorkerSettings


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    options.add_policy(parser)
    add("--data", metavar="DIR", required=True, help="the folder that holds the evidence; it is made if need be")
    add("--port", metavar="N", type=int, default=options.DEFAULT_PORT, help="default %(default)s; 0 picks a free one")
    add("--host", default="127.0.0.1", help="default %(default)s; any other than loopback needs tokens")
    add("--guard", action="store_true", help="decide attempts before the act, and take guarded kinds no other way")
    add("--tls", nargs=2, metavar=("CERTIFICATE", "KEY"), help="serve HTTPS with these PEM files")
    add("--webhook", metavar="URL", help="post each change there; TEAMWATCH_WEBHOOK does the same")
    add("--alert", metavar="URL", action="append", help="tell people there, by an Apprise URL; or TEAMWATCH_ALERT")
    add("--alert-severity", choices=SEVERITIES, default=SEVERITIES[0], help="the least that is sent (%(default)s)")
    add("--alert-rate", metavar="N", type=options.positive, default=6, help="messages a minute to each (%(default)s)")
    add("--console-url", metavar="URL", help="the address in alerts' links, if people reach it by another")
    add("--signed-only", action="store_true", help="refuse every agent that has no key on the roster")
    add("--keep", metavar="AGE", type=options.age, default=inf, help="delete missions that are over after, say, 30d")
    add(
        "--max-rate", metavar="N", type=options.positive, default=250_000, help="lines a second over HTTP (%(default)s)"
    )
    add("--max-missions", metavar="N", type=options.positive, default=2_000, help="in memory at once (%(default)s)")
    add("--horizon", metavar="AGE", type=options.age, default=inf, help="hold only so much of a mission in memory")
    add_nats_options(parser, required=False)
    add("--part", metavar="I/N", type=read_part, help="be one of N workers that share the missions on --nats")
    add("--divide", metavar="MISSION", action="append", help="share this mission's rules among the workers; * and ?")
    add("--checkpoint", metavar="AGE", type=options.age, help="how often a worker leaves one on NATS (default 60s)")


def run(policy: str, data: str, host: str, port: int, tls: list[str] | None, webhook: str | None, **rest: Any) -> int:
    """Store evidence as agents send it, judge it live, and show it in a browser at the address that it prints."""
    from teamwatch.scale.secret import VARIABLE as WORKER_SECRET
    from teamwatch.service import webhook as hooks
    from teamwatch.service.access import Access, secret_in
    from teamwatch.service.api import Api
    from teamwatch.service.backend import Backend
    from teamwatch.service.core import Core, Settings
    from teamwatch.service.limits import Limits
    from teamwatch.service.server import Task, address_of, listen, serve
    from teamwatch.store import Store

    with needs("live"):
        import uvloop

    loaded, secret, nats = load_policy(policy), secret_in(os.environ), nats_settings(rest)
    access = Access(host, os.environ, has_secret=bool(secret or os.environ.get(WORKER_SECRET)))
    if webhook := webhook or os.environ.get("TEAMWATCH_WEBHOOK"):
        hooks.check_url(webhook)
    if urls := rest["alert"] or os.environ.get("TEAMWATCH_ALERT", "").split():
        from teamwatch.service import channels

        alerting = channels.channels_of(urls)
    settings = Settings(rest["signed_only"], rest["max_missions"], rest["keep"], rest["horizon"], rest["guard"])
    worker, listener = _as_worker(loaded, nats, access.has_tokens, rest), listen(host, port)
    tasks: list[Task] = []
    api: Callable[[Backend], Api] = Api
    if worker:
        from teamwatch.scale.api import WorkersApi
        from teamwatch.scale.core import WorkerCore
        from teamwatch.scale.worker import take_over

        uvloop.run(take_over(resolved(data), worker))
    store = Store(data)
    tasks += [partial(hooks.deliver, url=webhook, first=store.last_change)] if webhook else []
    if urls:
        console = (rest["console_url"] or address_of(listener, bool(tls))).rstrip("/")
        how = channels.Settings(rest["alert_severity"], rest["alert_rate"], console)
        tasks += [partial(channels.deliver, channel=one, settings=how, first=store.last_change) for one in alerting]
    if worker:
        own = WorkerCore(loaded, store, replace(settings, keep=inf), worker.division, worker.part)
        api = partial(WorkersApi, core=own, settings=worker)
    elif nats:
        from teamwatch.gateway.consumer import consume

        tasks.append(partial(consume, settings=nats))
    core, limits = own if worker else Core(loaded, store, settings), Limits(rest["max_rate"])
    files = (str(resolved(tls[0])), str(resolved(tls[1]))) if tls else None
    uvloop.run(serve(core, listener, access, limits, files, tasks, secret, None, api))
    return 0


def _as_worker(
    policy: Policy, nats: NatsSettings | None, has_tokens: bool, given: dict[str, Any]
) -> "WorkerSettings | None":
    if not given["part"]:
        if stray := [name for name in ("divide", "checkpoint") if given[name] is not None]:
            raise TeamwatchError(f"--{stray[0]} needs --part.")
        return None
    if nats is None:
        raise TeamwatchError("--part needs --nats, where the workers find their evidence and one another.")
    clashes = {"guard": given["guard"], "nats-consumer": nats.consumer, "nats-read-only": nats.read_only}
    if clash := [name for name, is_given in clashes.items() if is_given]:
        raise TeamwatchError(f"--{clash[0]} is for a service that has every mission, and does not go with --part.")
    from teamwatch.scale.secret import Secret
    from teamwatch.scale.worker import WorkerSettings

    (part, count), patterns = given["part"], tuple(sorted({composed(name) for name in given["divide"] or ()}))
    if not all(map(str.isprintable, patterns)):
        raise TeamwatchError("--divide takes printable text. `?` stands for any other character.")
    secret = Secret(os.environ, is_needed=bool(has_tokens or nats.token or nats.user or policy.public_keys))
    interval = 60 if given["checkpoint"] is None else given["checkpoint"]
    return WorkerSettings(nats, Division(count, patterns, given["signed_only"]), part, secret, interval, given["keep"])
