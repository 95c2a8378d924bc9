"""One request's detection, on a thread of its own, watched from the event loop."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from concurrent.futures import Executor

from fastapi import Request
from pydantic import BaseModel

from eventcut.http.problems import to_problem
from eventcut.result import Progress, Result

_KEEP_ALIVE_SECONDS = 5.0

Reports = Callable[[threading.Event], Iterable[Progress | Result]]


class Work:
    """Runs to its end and cleans up whether or not anyone reads, so no client can hold it up."""

    def __init__(
        self,
        request: Request,
        executor: Executor,
        reports: Reports,
        clean_up: Callable[[], Awaitable[None]],
    ) -> None:
        self._cancel = threading.Event()
        self._news = asyncio.Event()
        self._progress = Progress(frames=0, total_frames=0, boundaries=[])
        self.result = asyncio.create_task(self._run(request, executor, reports, clean_up))
        self.result.add_done_callback(self._announce)

    async def started(self) -> None:
        """Wait a little for the first report, so that a refusal can still have its own status."""
        await self._wait_for_news()
        if self.result.done():
            self.result.result()

    async def lines(self) -> AsyncIterator[str]:
        """NDJSON: `progress` lines, then a `result` or an `error`."""
        try:
            while True:
                done = self.result.done()
                self._news.clear()
                progress = self._progress
                self._progress = progress.model_copy(update={"boundaries": []})
                yield _line("progress", progress)
                if done:
                    break
                await self._wait_for_news()
            try:
                last = await asyncio.to_thread(_line, "result", self.result.result())
            except Exception as error:
                last = _line("error", to_problem(error))
            yield last
        finally:
            self._cancel.set()

    async def _run(
        self,
        request: Request,
        executor: Executor,
        reports: Reports,
        clean_up: Callable[[], Awaitable[None]],
    ) -> Result:
        loop = asyncio.get_running_loop()

        def consume() -> Result:
            for report in reports(self._cancel):
                if isinstance(report, Progress):
                    loop.call_soon_threadsafe(self._note, report)
            assert isinstance(report, Result)
            return report

        watcher = asyncio.create_task(self._watch(request))
        try:
            return await loop.run_in_executor(executor, contextvars.copy_context().run, consume)
        finally:
            self._cancel.set()
            watcher.cancel()
            await clean_up()

    async def _watch(self, request: Request) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        self._cancel.set()

    def _note(self, progress: Progress) -> None:
        """Reports that a slow client has not read are merged, not queued."""
        progress.boundaries[:0] = self._progress.boundaries
        self._progress = progress
        self._news.set()

    def _announce(self, task: "asyncio.Task[Result]") -> None:
        if not task.cancelled():
            task.exception()  # Its client may be gone, and asyncio would log it as forgotten.
        self._news.set()

    async def _wait_for_news(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), _KEEP_ALIVE_SECONDS)


def _line(key: str, value: BaseModel) -> str:
    return f'{{"{key}":{value.model_dump_json()}}}\n'
