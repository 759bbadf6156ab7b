"""Runs a step with the guard to its end, whatever interrupts the caller.

Otherwise a cancellation or Ctrl-C could leave it unknown whether a call was counted. Each step has a thread of its own,
since a pool's threads may all be running tools, and do not survive a fork.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context

FINALIZER_PATIENCE = 5.0


def complete(step: Callable[[], object]) -> None:
    """If a signal's exception ends the wait, the step goes on in the background."""
    _started(step).result()


async def complete_async(step: Callable[[], object]) -> None:
    """A cancellation is raised once the step is done, so that the caller's next call finds the record up to date."""
    done, cancellation = asyncio.wrap_future(_started(step)), None
    while not done.done():
        try:
            await asyncio.wait([done])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from done.exception()
    done.result()


def complete_in_finalizer(step: Callable[[], object]) -> None:
    """The collector may run while this thread holds the guard's lock, so the wait has a limit."""
    wait([_started(step)], FINALIZER_PATIENCE)


def _started(step: Callable[[], object]) -> Future[object]:
    future: Future[object] = Future()

    def run() -> None:
        try:
            future.set_result(step())
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=copy_context().run, args=(run,), name="teamwatch guard", daemon=False).start()
    except RuntimeError:  # Python is exiting, and starts no more threads.
        run()
    return future
