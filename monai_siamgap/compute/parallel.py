"""Work on all cores. Threads suffice, since decoders, NumPy and the networks release Python's lock."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from threading import Thread
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_WORKERS = 16  # each holds a film, and Python's lock leaves no work for more


def cores() -> int:
    """How many threads the caller may use: as many as PyTorch, which follows ``OMP_NUM_THREADS``. In a worker, one."""
    return torch.get_num_threads()


def in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """``map`` with a worker on each core, which takes only a few items ahead. A lone item has all cores to itself."""
    threads, items = cores(), iter(items)
    first = list(islice(items, min(threads, 2)))
    if len(first) < 2:
        yield from map(work, chain(first, items))
        return
    workers = min(threads + 1, _MAX_WORKERS)  # one more, since some wait for the disk or for Python's lock
    pool = ThreadPoolExecutor(workers, "siamgap", _keep_to_one_core, (threads,))
    pending: deque[Future[Result]] = deque()
    try:
        for item in chain(first, items):
            pending.append(pool.submit(work, item))
            if len(pending) > workers + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _keep_to_one_core(default: int) -> None:
    cores()  # a thread's first use of PyTorch would put the default back
    torch.set_num_threads(1)
    # That also set the default of threads to come, which only another thread can undo without changing this one.
    (other := Thread(target=torch.set_num_threads, args=(default,))).start()
    other.join()
