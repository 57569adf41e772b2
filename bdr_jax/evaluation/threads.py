"""Works on several chunks at once, since XLA spreads one small batch over few CPU cores."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import jax

Job = TypeVar("Job")
Result = TypeVar("Result")

MOST_THREADS = 4  # Each holds a chunk in memory, and all of them share the interpreter's lock.


def useful_threads() -> int:
    """An accelerator is busy with one batch, and collectives from two threads can deadlock."""
    if jax.default_backend() != "cpu" or jax.local_device_count() > 1:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


def in_order(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int
) -> Generator[Result, None, None]:
    """Like `map`. The first job runs alone, so that the threads find everything compiled."""
    if threads == 1:
        yield from map(work, jobs)
        return
    waiting = iter(jobs)
    yield from map(work, itertools.islice(waiting, 1))
    pool, started = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for job in waiting:
            started.append(pool.submit(work, job))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
