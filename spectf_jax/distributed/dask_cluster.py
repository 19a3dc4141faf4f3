"""Runs tasks on a Dask cluster. This is the only module that imports `distributed`."""

import collections
import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import distributed

from spectf_jax.distributed.partitioning import Mapper
from spectf_jax.files import enable_compilation_cache

_MAX_PENDING_TASKS_PER_THREAD = 3  # Bounds the number of results that the cluster holds.


@contextlib.contextmanager
def connect_cluster(scheduler_address: str | None, worker_count: int | None) -> Iterator[Mapper]:
    """Yields a `Mapper` for `scheduler_address`, or else for `worker_count` new local workers."""
    logging.getLogger("distributed").setLevel(logging.WARNING)
    with contextlib.ExitStack() as stack:
        address = scheduler_address or stack.enter_context(_start_local_cluster(worker_count or 1))
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        if not scheduler_address:
            client.register_plugin(_CompilationCachePlugin())
        yield _build_mapper(client)


def _start_local_cluster(worker_count: int) -> distributed.LocalCluster:
    """Returns single-threaded worker processes on loopback. Partition size bounds their memory."""
    return distributed.LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        memory_limit=None,
        env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},  # Workers share any GPU.
        silence_logs=logging.WARNING,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


def _build_mapper(client: distributed.Client) -> Mapper:
    """Returns a `Mapper` that submits to `client`, which retries the tasks of a failed worker."""

    def map_items(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        pending: collections.deque[distributed.Future] = collections.deque()
        try:
            for item in items:
                pending.append(client.submit(_Task(function, item), pure=False))
                thread_count = max(sum(client.nthreads().values()), 1)
                if len(pending) > _MAX_PENDING_TASKS_PER_THREAD * thread_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except Exception:
            # Otherwise a task could write after the staging directory has been removed.
            distributed.wait(list(pending))
            raise

    return map_items


@dataclasses.dataclass(frozen=True)
class _Task:
    """Binds `item` to `function`, since Dask would traverse and rebuild a tuple argument."""

    function: Callable[[Any], Any]
    item: Any

    def __call__(self) -> Any:
        return self.function(self.item)


class _CompilationCachePlugin(distributed.WorkerPlugin):
    def setup(self, worker: distributed.Worker) -> None:
        enable_compilation_cache()
