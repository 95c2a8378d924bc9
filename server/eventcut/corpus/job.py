"""What to do with each video, and doing it on this machine."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from eventcut.corpus.inputs import locate, reading
from eventcut.detector import Detector
from eventcut.errors import BackendError, DecoderError, EventcutError
from eventcut.model import Model
from eventcut.options import DetectorSettings, Limits, Options
from eventcut.result import Result
from eventcut.video.source import local_path

Row = dict[str, Any]
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Job:
    options: Options
    settings: DetectorSettings
    limits: Limits

    def signature(self) -> str:
        """All that decides a result. Rows of different signatures must not share a file."""
        manifest = Model.open(self.options.model).manifest
        changed = self.options.model_dump_json(exclude={"model", "format"}, exclude_defaults=True)
        return f"{manifest.name} {manifest.version} {changed}"

    def detector(self) -> Detector:
        return Detector(self.options.model, **dict(self.settings), limits=self.limits)

    def rows(self, detector: Detector, videos: Iterable[str]) -> Iterator[Row]:
        """Yield each video's row as it is finished."""

        def row(video: str, cancel: threading.Event) -> Row:
            try:
                try:
                    result = self._detect(detector, video, cancel)
                except DecoderError:  # Its process may have been killed from outside.
                    result = self._detect(detector, video, cancel)
            except BackendError:
                raise  # Not this video's fault: every row after it would be an error.
            except EventcutError as error:
                return {"path": video, "error": str(error)}
            return {"path": video, **result.model_dump(mode="json")}

        return side_by_side(row, videos, detector.pool.capacity)

    def _detect(self, detector: Detector, video: str, cancel: threading.Event) -> Result:
        with ExitStack() as stack:
            if "://" in video:
                with reading(video):
                    system, path = locate(video)
                    video = stack.enter_context(local_path(stack.enter_context(system.open(path))))
            return detector.detect(video, cancel=cancel, **dict(self.options))


def run_here(job: Job, videos: list[str]) -> Iterator[Row]:
    with job.detector() as detector:
        yield from job.rows(detector, videos)


def side_by_side(
    work: Callable[[Item, threading.Event], Outcome], items: Iterable[Item], width: int
) -> Iterator[Outcome]:
    """Keep `width` items in flight. The event is set if the caller stops early, as on Ctrl-C."""
    waiting, cancel = iter(items), threading.Event()
    running: set[Future[Outcome]] = set()
    with ThreadPoolExecutor(width) as pool:
        try:
            while True:
                running |= {
                    pool.submit(work, i, cancel) for i in islice(waiting, width - len(running))
                }
                if not running:
                    return
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        finally:
            cancel.set()
