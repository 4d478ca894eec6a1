"""A worker process, from its start through its signals to its exit."""

import asyncio
import contextlib
import inspect
import logging
import os
import sys
from collections.abc import Sequence

from runnerq import Worker
from runnerq.cli.base import FAILED
from runnerq.cli.serving import process
from runnerq.cli.serving.logs import Log
from runnerq.cli.terminal.text import counted
from runnerq.observing.plugins import VARIABLE, load_plugins
from runnerq.runtime.tasks import Tasks

# With the time to stop, this fits inside the 30 s that Kubernetes allows before SIGKILL.
DEFAULT_GRACE = 25.0
TIME_TO_STOP = 4.5  # the 3 s that `stop()` may take past the grace, and some to clean up
TIME_TO_EXIT = 2.0

logger = logging.getLogger("runnerq.cli")


class Supervisor:
    """Runs one worker. The first signal drains it, the second aborts its runs, the third exits."""

    def __init__(
        self,
        source: contextlib.AbstractAsyncContextManager[Worker],
        *,
        log: Log,
        plugins: Sequence[str],
        grace: float | None,
        health_address: tuple[str, int] | None,
    ) -> None:
        self._source = source
        self._log = log
        self._plugins = load_plugins([*plugins, *os.environ.get(VARIABLE, "").split(",")])
        self._grace_was_given = grace is not None
        self._grace = DEFAULT_GRACE if grace is None else grace
        self._health_address = health_address
        self._signals = 0
        self._started: Worker | None = None
        self._stopping = Tasks()

    def run(self) -> int:
        """Returns the exit code: 0 unless a run had to be left behind, or a loop died."""
        with asyncio.Runner(loop_factory=process.new_loop) as runner:
            loop = runner.get_loop()
            serving = loop.create_task(self._serve())
            with process.on_stop_signals(lambda: self._signalled(serving)):
                try:
                    code = loop.run_until_complete(serving)
                except asyncio.CancelledError:
                    code = 0  # told to stop before it had started
                sys.stdout.flush()
                process.exit_within(
                    TIME_TO_EXIT, code, "Exiting, although a task or a thread has not ended."
                )
        return code

    async def _serve(self) -> int:
        from runnerq.cli.serving.health import Health, serving

        health = Health()
        async with contextlib.AsyncExitStack() as stack:
            if self._health_address:
                port = stack.enter_context(serving(health, *self._health_address))
                logger.info("/livez and /readyz are at http://%s:%d", self._health_address[0], port)
            worker = await stack.enter_async_context(self._source)
            self._log.settle()
            self._adopt(worker)
            stack.push_async_callback(worker.stop, 0)
            await worker.start()
            self._started = health.worker = worker
            info = worker.snapshot().info
            logger.info(
                "serving %s on queue %r, with %s",
                ", ".join(info.activity_types),
                info.queue,
                counted(info.max_concurrency, "slot"),
            )
            summary = await worker.closed
            if abandoned := worker.snapshot().state.running:
                logger.error(
                    "%s could not be handed back, and will run again when the lease expires: %s",
                    counted(len(abandoned), "run"),
                    ", ".join(f"{run.type} {run.id}" for run in abandoned[:20]),
                )
        return FAILED if abandoned or summary.error is not None else 0

    def _adopt(self, worker: Worker) -> None:
        """Add the command's plugins and grace, except where the application chose its own."""
        present = {type(observer) for observer in worker._observers.all}
        for plugin in self._plugins:
            if type(plugin) not in present:
                worker.observe(plugin)
        own_grace = worker._executor.settings.shutdown_grace
        library_grace = inspect.signature(Worker).parameters["shutdown_grace"].default
        if not self._grace_was_given and own_grace != library_grace:
            self._grace = own_grace

    def _signalled(self, serving: asyncio.Task[int]) -> None:
        """This interrupts whatever the loop is doing, so it touches nothing that the loop owns."""
        self._signals += 1
        grace = self._grace if self._signals == 1 else 0
        process.exit_within(
            grace + TIME_TO_STOP if self._signals < 3 else 0,
            FAILED,
            "Exiting before the worker has stopped. Its runs will run again when their leases end.",
        )
        serving.get_loop().call_soon_threadsafe(self._stop, serving, grace)

    def _stop(self, serving: asyncio.Task[int], grace: float) -> None:
        if self._started is None:
            serving.cancel()
            return
        if grace:
            logger.info("draining for up to %g s; a second signal cuts that short", grace)
        self._stopping.start(self._started.stop(grace))
