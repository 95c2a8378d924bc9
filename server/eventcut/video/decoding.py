"""Decoding parts of a video into frames with times, through whatever damage they hold."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

import av
from av import VideoCodecContext, VideoFrame
from av.video.frame import PictureType
from av.video.stream import VideoStream

from eventcut.video import nvdec
from eventcut.video.clock import Clock, may_jump
from eventcut.video.container import Packet, open_container, packets, size_guard
from eventcut.video.types import MAX_REORDERING, Index, Part

# In smaller frames the blocks that the loop filter smooths would still show after scaling.
_UNFILTERED_MIN_PIXELS = 640 * 340

Timed = tuple[float, VideoFrame]


class _ShortCutError(Exception):
    """A keyframe was no real entry point, or NVDEC could not decode the stream."""


class Decoder:
    """Decodes one video. `fast` skips the loop filter; `nvdec_size` asks for the GPU's decoder."""

    def __init__(
        self, index: Index, *, fast: bool = False, nvdec_size: tuple[int, int] | None = None
    ) -> None:
        self._index = index
        self._fast = fast and index.width * index.height >= _UNFILTERED_MIN_PIXELS
        self._nvdec_size = nvdec_size
        self._clean = index.timestamps == "clean"
        self.damage: list[float] = []
        """The times near which decoding has failed."""

    @property
    def name(self) -> str:
        return "nvdec" if self._nvdec_size else "software"

    def frames(self, parts: list[Part]) -> Iterator[Timed]:
        """Yield the frames of `parts`, which are in order, each with its time."""
        reached = -math.inf
        try:
            for timed in self._decode(parts):
                reached = timed[0]
                yield timed
        except _ShortCutError:
            # Decoding from the first packet in software is always right.
            self._nvdec_size = None
            left = parts[::-1]
            for time, frame in self._decode([Part(threads=parts[0].threads)]):
                while left and time >= left[-1].end:
                    left.pop()
                if not left:
                    return
                if time > reached and time >= left[-1].start:
                    yield time, frame

    def _decode(self, parts: list[Part]) -> Iterator[Timed]:
        index = self._index
        # A decoder's thread count is fixed when it opens.
        for threads, group in groupby(parts, lambda part: part.threads):
            with open_container(
                index.path, index.bounds.max_pixels, probe=not index.described
            ) as container:
                stream = container.streams[index.stream]
                assert isinstance(stream, VideoStream)
                codec = self._open_codec(stream, threads)
                self._unit = float(stream.time_base or 0)
                clock = Clock(index.rate, closes_jumps=may_jump(container) and not self._clean)
                source = _PacketRanges(packets(container, [stream]))
                for part in group:
                    yield from self._decode_part(codec, source.take(part), part, clock)
                    codec.flush_buffers()

    def _open_codec(self, stream: VideoStream, threads: int) -> VideoCodecContext:
        if self._nvdec_size:
            try:
                return nvdec.open_decoder(stream, self._nvdec_size)
            except av.FFmpegError as error:
                raise _ShortCutError from error
        codec = stream.codec_context
        codec.reorder_depth = self._index.reorder_depth
        codec.thread_type, codec.thread_count = "AUTO", threads
        codec.options = size_guard(self._index.bounds.max_pixels)
        if self._fast:
            codec.options["skip_loop_filter"] = "all"
        return codec

    def _decode_part(
        self, codec: VideoCodecContext, source: Iterable[Packet], part: Part, clock: Clock
    ) -> Iterator[Timed]:
        entering, count, time = part.first_packet > 0, 0, max(part.start, 0.0)
        for packet in chain(source, [None]):
            try:
                decoded = codec.decode(packet)
            except av.FFmpegError as error:
                if self._nvdec_size:
                    raise _ShortCutError from error
                stamp = self._seconds(None if packet is None else packet.pts)
                if stamp is None or not self._clean:
                    self.damage.append(time)
                elif part.start <= stamp < part.end:  # Others lack references only in this part.
                    self.damage.append(stamp)
                continue
            for frame in decoded:
                stamp = self._seconds(frame.best_effort_timestamp)
                if stamp is not None and stamp < part.start:
                    continue
                if entering and (stamp != part.start or frame.pict_type != PictureType.I):
                    raise _ShortCutError
                if stamp is not None and stamp >= part.end:
                    return
                entering, count, time = False, count + 1, clock.tell(stamp)
                if frame.is_corrupt:
                    self.damage.append(time)
                yield time, frame
        if entering or (self._nvdec_size and count < part.frames):
            raise _ShortCutError

    def _seconds(self, stamp: int | None) -> float | None:
        if stamp is None or self._index.timestamps == "useless":
            return None
        return stamp * self._unit - self._index.origin


class _PacketRanges:
    """Hands out rising ranges of one pass over the packets. Neighbouring ranges may overlap."""

    def __init__(self, source: Iterator[Packet]) -> None:
        self._source = enumerate(source)
        self._recent: deque[tuple[int, Packet]] = deque(maxlen=MAX_REORDERING + 1)

    def take(self, part: Part) -> Iterator[Packet]:
        yield from [packet for number, packet in self._recent if number >= part.first_packet]
        for number, packet in self._source:
            self._recent.append((number, packet))
            if number >= part.first_packet:
                yield packet
            if number + 1 >= part.end_packet:
                return
