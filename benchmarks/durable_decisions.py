"""Durable decisions a second with concurrent clients, on SQLite and PostgreSQL, beside the bare commit rate of each."""

import argparse
import multiprocessing
import sqlite3
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from statistics import median

import psycopg
from replica_rig import PostgresServer, services

import teamwatch

POLICY = """
version: 1
events: {{pay: {{amount: amount}}}}
rules: {{budget: {{scope: {}, when: pay, deny: sum(pay.amount) > 1000000}}}}
"""
ROW = b'{"agent":"a1","mission":"m1","kind":"pay","amount":1,"time":1800000000.123456,"seq":1000}'
TABLE = "CREATE TABLE bare (line BYTEA)"
WORKLOADS = {"a mission each": ("mission", True), "one mission": ("mission", False), "scope: all": ("all", True)}
"""The rule's scope, and whether each client has a mission of its own."""
WARMING = 0.5


def bare(data, _):
    """Gives each client a function that commits one row, with the settings that the record has."""

    def client(_):
        if data.startswith("postgresql:"):
            connection = psycopg.connect(data, autocommit=True)
            return lambda _: connection.execute("INSERT INTO bare VALUES (%s)", [ROW], prepare=True)
        database = sqlite3.connect(f"{data}/bare.db", 60, isolation_level=None, check_same_thread=False)
        database.execute("PRAGMA synchronous = FULL")
        return lambda _: database.execute("INSERT INTO bare VALUES (?)", [ROW])

    return client


def deciding(place, workload):
    """The threads of a process share one Guard. One attempt in ten is over the limit, and its refusal is stored too."""
    scope, is_own = WORKLOADS[workload]
    is_served = isinstance(place, list)
    guards = [teamwatch.Guard(url=url) for url in place] if is_served else [teamwatch.Guard(policy_of(scope), place)]

    def attempt(client, number):
        is_over, guard = number % 10 == 9, guards[client % len(guards)]
        decision = guard.attempt(f"a{client}", "pay", amount=10**7 if is_over else 1, mission=f"m{client * is_own}")
        assert (decision.allowed, decision.rule) == ((False, "budget") if is_over else (True, None)), decision.reason

    return lambda client: partial(attempt, client)


def policy_of(scope):
    return teamwatch.parse_policy(POLICY.format(scope))


def work(prepare, clients, seconds, ready, results):
    def repeat(step):
        number = done = 0
        while time.monotonic() < start + seconds:
            step(number := number + 1)
            done += start < time.monotonic() < start + seconds
        return done

    try:
        steps = list(map(prepare(), clients))
        ready.wait()
        start = time.monotonic() + WARMING
        with ThreadPoolExecutor(len(steps)) as pool:
            results.put(sum(pool.map(repeat, steps)))
    except BaseException:
        ready.abort()
        results.put(None)
        raise


def rate(prepare, processes, clients, seconds):
    context = multiprocessing.get_context("fork")
    ready, results = context.Barrier(processes), context.SimpleQueue()
    shares = [range(number, clients, processes) for number in range(processes)]
    workers = [context.Process(target=work, args=(prepare, share, seconds, ready, results)) for share in shares]
    for worker in workers:
        worker.start()
    counts = [results.get() for _ in workers]
    for worker in workers:
        worker.join()
    return sys.exit("A client failed.") if None in counts else sum(counts) / seconds


def measure(postgres, workload, replicas, processes, clients, seconds):
    """On a new record: in PostgreSQL if that is given. With no workload, bare commits."""
    with ExitStack() as stack:
        place = postgres.new_database() if postgres else stack.enter_context(tempfile.TemporaryDirectory())
        if workload is None and postgres:
            postgres.run(TABLE, place)
        elif workload is None:
            with closing(sqlite3.connect(f"{place}/bare.db")) as database:
                database.executescript(f"PRAGMA journal_mode = WAL; {TABLE}")
        elif replicas:
            started = stack.enter_context(services(POLICY.format(WORKLOADS[workload][0]), place, replicas, "--guard"))
            place = [service.url for service in started]
        return rate(partial(deciding if workload else bare, place, workload), processes, clients, seconds)


def cases(clients):
    """Each with its workload, replicas, processes and clients."""
    yield "bare commits, 1 client", None, 0, 1, 1
    yield f"bare commits, {clients} threads", None, 0, 1, clients
    yield f"bare commits, {clients} processes", None, 0, clients, clients
    yield "Guard, 1 client", "one mission", 0, 1, 1
    for workload in WORKLOADS:
        yield f"Guard, {clients} threads, {workload}", workload, 0, 1, clients
    for workload in ("a mission each", "scope: all"):
        yield f"Guard, {clients} processes, {workload}", workload, 0, clients, clients
        yield f"HTTP, {clients} threads, {workload}", workload, 1, 1, clients
        yield f"HTTP, {clients} threads, {workload}, two replicas", workload, 2, 1, clients


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", metavar="TEXT", default="", help="besides bare commits, the cases with this text")
    options = parser.parse_args()
    chosen = [case for case in cases(options.clients) if options.only in case[0] or not case[1]]
    rates = defaultdict(list)
    with PostgresServer() as postgres:
        # What a guard imports on first use is then not imported anew by every client.
        with teamwatch.Guard(policy_of("all"), postgres.new_database()) as guard:
            guard.attempt("a", "pay", amount=10**7)
        # In turns, so that a disk that slows down does so for every case.
        for _ in range(options.repeats):
            for name, workload, replicas, *load in chosen:
                for engine in ("PostgreSQL",) if replicas > 1 else ("SQLite", "PostgreSQL"):
                    server = postgres if engine == "PostgreSQL" else None
                    rates[name, engine].append(measure(server, workload, replicas, *load, options.seconds))
    print("Medians a second, with their range, over the bare rate of one client and over the best bare rate.")
    for engine in ("SQLite", "PostgreSQL"):
        print(engine)
        alone = median(rates[chosen[0][0], engine])
        best = max(median(rates[name, engine]) for name, workload, *_ in chosen if not workload)
        for name, *_ in chosen:
            if own := rates.get((name, engine)):
                spread = f"{min(own):,.0f} to {max(own):,.0f}"
                print(
                    f"  {name:<50}{median(own):>8,.0f}{spread:>20}{median(own) / alone:>7.2f}{median(own) / best:>7.2f}"
                )


if __name__ == "__main__":
    main()
