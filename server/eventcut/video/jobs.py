"""What a decoder process can be asked to do. Each job is a generator of replies."""

from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from eventcut.video import nvdec
from eventcut.video.decoding import Decoder
from eventcut.video.index import check_length, check_pixels, read_index
from eventcut.video.sampling import Sampler
from eventcut.video.scaling import Scaler, sharpness
from eventcut.video.types import CHUNK_FRAMES, Bounds, Chunk, Feed, Index, Part, Samples

check_nvdec = nvdec.check


def index(path: str, bounds: Bounds) -> Iterator[Index]:
    yield read_index(path, bounds)


def chunks(
    video: Index, parts: list[Part], feeds: list[Feed], on_nvdec: bool = False
) -> Iterator[Chunk]:
    """Decode `parts` once for all the `feeds`. Each part's last chunk has `ends_part` set."""
    side = 2 * max(max(feed.width, feed.height) for feed in feeds)
    decoder = Decoder(
        video,
        fast=all(feed.resize == "fast" for feed in feeds),
        nvdec_size=(side, side) if on_nvdec else None,
    )
    collectors = [_Collector(feed, video) for feed in feeds]
    frames = decoder.frames(parts)
    following = next(frames, None)

    def finish(chunk: Chunk) -> Chunk:
        chunk.samples = [collector.take() for collector in collectors]
        chunk.damage, decoder.damage = decoder.damage, []
        chunk.decoder, chunk.seconds = decoder.name, perf_counter() - chunk.seconds
        return chunk

    for part in parts:
        chunk, number = Chunk(seconds=perf_counter()), part.first_frame
        while following and following[0] < part.end:
            (time, frame), following = following, next(frames, None)
            check_pixels(frame.width, frame.height, video.bounds)
            check_length(number + 1, time, video.bounds)
            end = min(following[0] if following else np.inf, part.end)
            chunk.end = end if end < np.inf else video.end_after(time)
            chunk.times.append(time)
            for collector in collectors:
                collector.add(frame, number, time, chunk.end)
            number += 1
            if len(chunk.times) == CHUNK_FRAMES:
                yield finish(chunk)
                chunk = Chunk(seconds=perf_counter())
        yield finish(replace(chunk, ends_part=True))


def pictures(
    video: Index, times: list[float], max_side: int, threads: int
) -> Iterator[NDArray[np.uint8]]:
    """Yield the frame on display at each of the rising `times`, as upright RGB at full quality."""
    width, height = video.display_size
    shrink = min(1.0, max_side / max(width, height))
    size = Feed(max(1, round(width * shrink)), max(1, round(height * shrink)), "exact")
    scale = Scaler(size, tone_map=True)
    # Times in results are rounded to microseconds.
    wanted = np.maximum(times, video.first_time) + 1e-6
    parts = []
    for part in video.parts:
        first, last = np.searchsorted(wanted, [part.start, part.end])
        if last > first:
            clean = video.timestamps == "clean"
            parts.append(
                replace(part, end=wanted[last - 1] if clean else part.end, threads=threads)
            )
    done, shown = 0, None
    for time, frame in Decoder(video, fast=shrink <= 0.25).frames(parts):
        while shown and done < len(wanted) and wanted[done] < time:
            yield scale(shown, video.rotation)
            done += 1
        shown = frame
    if shown:
        yield from [scale(shown, video.rotation)] * (len(wanted) - done)


class _Collector:
    """Gathers one feed's samples for the current chunk."""

    def __init__(self, feed: Feed, video: Index) -> None:
        self._shape = (feed.height, feed.width, 3)
        self._rotation = video.rotation
        self._sampler = Sampler(feed, video.frames, video.duration)
        self._scale = Scaler(feed)
        self._pixels: list[NDArray[np.uint8]] = []
        self._repeats: list[int] = []
        self._times: list[float] = []

    def add(self, frame: VideoFrame, number: int, start: float, end: float) -> None:
        if times := self._sampler.times(number, start, end):
            self._pixels.append(self._scale(frame, self._rotation))
            self._repeats.append(len(times))
            self._times += times

    def take(self) -> Samples:
        pixels = np.array(self._pixels, np.uint8).reshape(-1, *self._shape)
        repeats = np.array(self._repeats, np.int64)
        samples = Samples(pixels, repeats, np.array(self._times), sharpness(pixels).repeat(repeats))
        self._pixels, self._repeats, self._times = [], [], []
        return samples
