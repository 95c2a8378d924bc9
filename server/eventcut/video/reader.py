"""Reading one video with a team of decoder processes, as one stream of chunks."""

import logging
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import cycle
from statistics import median
from typing import TYPE_CHECKING

from eventcut.errors import BackendError
from eventcut.video.pool import Pool
from eventcut.video.process import READ_AHEAD_CHUNKS, Watch
from eventcut.video.types import CHUNK_FRAMES, Bounds, Chunk, Feed, Index, Part

if TYPE_CHECKING:
    from PIL.Image import Image

logger = logging.getLogger(__name__)

_LONG_PIXELS = 5e9  # About 80 s of 1080p, or 8 s of one core.
_WORKER_START_PIXELS = 2.5e8  # A new process pays off after about twice its own start-up.
_SMALL_FRAME_PIXELS = 500_000
_NVDEC_CODECS = {"h264", "hevc", "av1", "vp8", "vp9", "mpeg2video"}


def _work(video: Index) -> float:
    """The cost of decoding, in pixels. A small frame costs more than its pixels."""
    return video.frames * max(video.width * video.height, _SMALL_FRAME_PIXELS)


def plan(video: Index, cores: int) -> list[list[Part]]:
    """Deal the parts out to workers in turn. Returns each worker's parts."""

    def threads(share: int) -> int:
        # With small frames FFmpeg's threads gain less than the model would from the same cores.
        small = video.width * video.height < _SMALL_FRAME_PIXELS
        return max(1, min(16, share // 2 if small else share))

    def frames_of_work(part: Part) -> float:
        return float(part.frames / part.threads**0.6)  # Measured: two threads are 1.5 times one.

    whole = Part(frames=video.frames, threads=threads(cores))
    workers = min(cores, len(video.parts))
    if workers == 1 or median(p.frames for p in video.parts) > 2 * READ_AHEAD_CHUNKS * CHUNK_FRAMES:
        return [[whole]]
    parts = [replace(part, threads=threads(cores // workers)) for part in video.parts]
    # A last round that is not full shares out the idle cores, if it is much of the whole.
    if (left := len(parts) % workers) and len(parts) < 8 * workers:
        parts[-left:] = [replace(part, threads=threads(cores // left)) for part in parts[-left:]]
    team = [parts[turn::workers] for turn in range(workers)]
    slowest = max(sum(map(frames_of_work, share)) for share in team)
    return team if slowest < frames_of_work(whole) else [[whole]]


class Reader:
    """One video with its turn at the decoders. `open_video` makes it."""

    def __init__(self, pool: Pool, video: Index, watch: Watch) -> None:
        self.video = video
        self._pool, self._watch = pool, watch

    def chunks(self, feeds: list[Feed], decoder: str = "software") -> Generator[Chunk, None, None]:
        """Yield the whole video in order. `decoder` is a value of `DetectorSettings.decoder`."""
        pool, video = self._pool, self.video
        with ExitStack() as stack:
            if nvdec := self._take_nvdec(feeds, decoder):
                stack.callback(pool.nvdec_sessions.release)
                team = [[Part(frames=video.frames)]]
            else:
                worth_starting = 1 + int(_work(video) / _WORKER_START_PIXELS)
                team = plan(video, min(pool.share, max(pool.standing_by, worth_starting)))
            jobs = [
                stack.enter_context(pool.worker(nvdec=nvdec)).run(
                    self._watch, "chunks", video, parts, feeds, nvdec
                )
                for parts in team
            ]
            for _, job in zip(range(sum(map(len, team))), cycle(jobs)):
                for chunk in job:
                    yield chunk
                    if chunk.ends_part:
                        break
            # Taking its "done" makes a worker fit for reuse. After a long video it is better
            # replaced, as it would keep the memory that the file's index took.
            for job in jobs if _work(video) < _LONG_PIXELS else ():
                next(job, None)

    def pictures(self, times: list[float], max_side: int) -> Iterator["Image"]:
        from PIL.Image import fromarray

        with self._pool.worker() as worker:
            job = worker.run(self._watch, "pictures", self.video, times, max_side, self._pool.share)
            yield from map(fromarray, job)

    def _take_nvdec(self, feeds: list[Feed], decoder: str) -> bool:
        pool, video = self._pool, self.video
        able = (
            decoder != "software"
            and video.codec in _NVDEC_CODECS
            and video.timestamps == "clean"
            and all(feed.resize == "fast" for feed in feeds)
        )
        if able and decoder == "nvdec":
            while not pool.nvdec_sessions.acquire(timeout=0.1):
                self._watch.check()
            return True
        # One NVDEC stream is worth about three cores, and only on large frames.
        worthwhile = video.width * video.height >= _SMALL_FRAME_PIXELS and pool.share <= 2
        return able and worthwhile and pool.nvdec_sessions.acquire(blocking=False)


def choose_decoder(pool: Pool, asked: str, on_gpu: bool, watch: Watch) -> str:
    """Return `asked`, or "software" where "auto" has no NVDEC to add."""
    if asked == "software" or (asked == "auto" and not on_gpu):
        return "software"
    try:
        with pool.worker(nvdec=True) as worker:
            list(worker.run(watch, "check_nvdec"))
    except BackendError as error:
        if asked == "nvdec":
            raise
        logger.warning("Decoding in software only. %s", error)
        return "software"
    return asked


@contextmanager
def open_video(pool: Pool, path: str, bounds: Bounds, watch: Watch) -> Iterator[Reader]:
    """Index the file, and wait for its turn."""
    with pool.videos.hold(watch):
        with pool.worker() as worker:
            (video,) = worker.run(watch, "index", path, bounds)
        if _work(video) < _LONG_PIXELS:
            yield Reader(pool, video, watch)
            return
    with pool.long_videos.hold(watch), pool.videos.hold(watch):
        yield Reader(pool, video, watch)
