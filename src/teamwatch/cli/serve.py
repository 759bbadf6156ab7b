"""`teamwatch serve`."""

import os
from argparse import ArgumentParser
from functools import partial
from math import inf
from typing import Any

from teamwatch.cli import options
from teamwatch.errors import needs
from teamwatch.gateway.settings import add_nats_options, nats_settings
from teamwatch.paths import resolved
from teamwatch.policy import load_policy
from teamwatch.policy.model import SEVERITIES


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    options.add_policy(parser)
    add("--data", metavar="DIR|URL", required=True, help="a folder for the evidence, or postgresql://… for replicas")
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
    add("--keep", metavar="AGE", type=options.age, default=inf, help="expire what no rule needs after, say, 30d")
    add(
        "--max-rate", metavar="N", type=options.positive, default=250_000, help="lines a second over HTTP (%(default)s)"
    )
    add("--max-missions", metavar="N", type=options.positive, default=2_000, help="in memory at once (%(default)s)")
    add("--horizon", metavar="AGE", type=options.age, default=inf, help="hold only so much of a mission in memory")
    add_nats_options(parser, required=False)


def run(policy: str, data: str, host: str, port: int, tls: list[str] | None, webhook: str | None, **rest: Any) -> int:
    """Store evidence as agents send it, judge it live, and show it in a browser at the address that it prints."""
    from teamwatch.service import webhook as hooks
    from teamwatch.service.access import Access, secret_in
    from teamwatch.service.core import Core
    from teamwatch.service.limits import Limits
    from teamwatch.service.server import Task, address_of, listen, serve
    from teamwatch.service.settings import Settings
    from teamwatch.store import Store

    with needs("live"):
        import uvloop

    loaded, secret, nats = load_policy(policy), secret_in(os.environ), nats_settings(rest)
    access = Access(host, os.environ, has_secret=bool(secret))
    if webhook := webhook or os.environ.get("TEAMWATCH_WEBHOOK"):
        hooks.check_url(webhook)
    if urls := rest["alert"] or os.environ.get("TEAMWATCH_ALERT", "").split():
        from teamwatch.service import channels

        alerting = channels.channels_of(urls)
    settings = Settings(rest["signed_only"], rest["max_missions"], rest["keep"], rest["horizon"], rest["guard"])
    listener, store = listen(host, port), Store(data)
    tasks: list[Task] = []
    tasks += [partial(hooks.deliver, url=webhook, first=store.last_change)] if webhook else []
    if urls:
        console = (rest["console_url"] or address_of(listener, bool(tls))).rstrip("/")
        how = channels.Settings(rest["alert_severity"], rest["alert_rate"], console)
        tasks += [partial(channels.deliver, channel=one, settings=how, first=store.last_change) for one in alerting]
    if nats:
        from teamwatch.gateway.consumer import consume

        tasks.append(partial(consume, settings=nats))
    core, limits = Core(loaded, store, settings), Limits(rest["max_rate"])
    files = (str(resolved(tls[0])), str(resolved(tls[1]))) if tls else None
    uvloop.run(serve(core, listener, access, limits, files, tasks, secret))
    return 0
