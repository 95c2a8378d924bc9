"""One quick pass over a file's packets: which stream, how long, and where it can be divided."""

import math
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from eventcut.errors import LimitError, VideoError
from eventcut.video.clock import MAX_JUMP_SECONDS, may_jump
from eventcut.video.container import Packet, open_container, origin_seconds, packets
from eventcut.video.types import MAX_REORDERING, Bounds, Index, Part

_MIN_PART_FRAMES = 48
# Codecs whose keyframes owe nothing to earlier packets. A GIF's, for one, do.
_DIVISIBLE = {"h264", "hevc", "av1", "vp8", "vp9", "mpeg2video", "prores", "dnxhd", "mjpeg"}


@dataclass
class _Packets:
    """One stream's packets, in the order stored. Times are NaN where the file gives none."""

    times: "array[float]" = field(default_factory=lambda: array("d"))
    keyframes: list[int] = field(default_factory=list)
    hidden: list[int] = field(default_factory=list)
    first_keyframe: Packet | None = None
    last_time: float = -math.inf
    last_duration: int = 0
    reconfigured: bool = False
    corrupt_end: bool = False

    def add(self, packet: Packet, time: float) -> None:
        if packet.is_keyframe:
            self.keyframes.append(len(self.times))
            if self.first_keyframe is None:
                self.first_keyframe = packet
            self.reconfigured |= bool(self.times) and packet.has_sidedata("new_extradata")
        if packet.is_discard:
            self.hidden.append(len(self.times))
        elif time > self.last_time:
            self.last_time, self.last_duration = time, packet.duration or 0
        self.corrupt_end = packet.is_corrupt
        self.times.append(time)


def read_index(path: str, bounds: Bounds) -> Index:
    with open_container(path, bounds.max_pixels) as container:
        stream, found = _choose_stream(container, bounds)
        codec = stream.codec_context
        if codec is None:
            raise VideoError("FFmpeg has no decoder for this video's codec. Convert it to H.264.")
        check_pixels(codec.width, codec.height, bounds)

        reorder_depth = codec.reorder_depth
        rate = float(stream.guessed_rate or stream.average_rate or 25)
        times, unit = np.frombuffer(found.times), float(stream.time_base or 0)
        shown = np.ones(len(times), bool)
        shown[found.hidden] = False
        frames = int(shown.sum())
        if not frames:
            raise VideoError("This file's edit list hides every frame. Export the video again.")
        timestamps = _judge(times, may_jump(container))
        clean = timestamps == "clean"
        duration = found.last_time + (found.last_duration * unit or 1 / rate)
        if not clean:
            duration = frames / rate
        else:
            check_length(frames, duration, bounds)

        warnings = []
        first_key = found.keyframes[0] if found.keyframes else 0
        if shown[:first_key].any():
            warnings.append(
                f"The video begins {first_key} frames before its first keyframe, "
                "so its opening may be missing."
            )
        if found.corrupt_end or _ends_early(path, bounds, container, stream, times, duration):
            warnings.append(
                f"The file ends early, at about {duration:.2f} s. "
                "The result covers the part that is there."
            )
        divisible = clean and codec.codec.canonical_name in _DIVISIBLE and not found.reconfigured
        tags = [stream.metadata, container.metadata, *(s.metadata for s in container.streams)]
        return Index(
            path=path,
            bounds=bounds,
            stream=stream.index,
            codec=codec.codec.canonical_name,
            width=codec.width,
            height=codec.height,
            pixel_aspect=float(stream.sample_aspect_ratio or 1),
            rotation=_rotation(codec, found.first_keyframe),
            rate=rate,
            frames=frames,
            duration=duration,
            first_time=max(float(times[shown].min()), 0.0) if clean else 0.0,
            last_time=found.last_time if clean else math.nan,
            timecode=next(filter(None, (t.get("timecode", t.get("TIMECODE")) for t in tags)), None),
            origin=origin_seconds(container),
            reorder_depth=reorder_depth,
            described=divisible and container.format.name.startswith(("mov", "matroska")),
            timestamps=timestamps,
            parts=_divide(times, shown, found.keyframes) if divisible else [Part(frames=frames)],
            warnings=warnings,
        )


def check_pixels(width: int, height: int, bounds: Bounds) -> None:
    if width * height > bounds.max_pixels:
        raise LimitError(
            f"A frame of {width}x{height} is past the limit of {bounds.max_pixels:,} pixels. "
            "Scale the video down, or raise max_pixels."
        )


def check_length(frames: int, seconds: float, bounds: Bounds) -> None:
    if frames > bounds.max_frames:
        raise LimitError(
            f"The video is past the limit of {bounds.max_frames:,} frames. "
            "Divide it, or raise max_frames."
        )
    if seconds > bounds.max_duration_seconds + 1e-3:
        raise LimitError(
            f"The video is past the limit of {bounds.max_duration_seconds:g} seconds. "
            "Divide it, or raise max_duration_seconds."
        )


def _choose_stream(container: InputContainer, bounds: Bounds) -> tuple[VideoStream, _Packets]:
    """Prefer moving pictures to cover art, then the default track, then the largest."""
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise VideoError("This file has no video stream. Use a file with moving pictures.")
    origin = origin_seconds(container)
    units = {stream.index: float(stream.time_base or 0) for stream in streams}
    found: dict[int, _Packets] = defaultdict(_Packets)
    for packet in packets(container, [*streams]):
        number, pts = packet.stream_index, packet.pts
        entry = found[number]
        entry.add(packet, math.nan if pts is None else pts * units[number] - origin)
        check_length(len(entry.times) - len(entry.hidden), 0, bounds)
    if not found:
        raise VideoError("This file's video stream holds no frames. Use the complete file.")

    def rank(stream: VideoStream) -> tuple[int, bool, int]:
        codec = stream.codec_context
        return (
            min(len(found[stream.index].times), 2),
            bool(stream.disposition & Disposition.default),
            codec.width * codec.height if codec else 0,
        )

    best = max(streams, key=rank)
    return best, found[best.index]


def _rotation(codec: av.VideoCodecContext, keyframe: Packet | None) -> int:
    """PyAV shows the display matrix only on a decoded frame."""
    codec.options, codec.thread_count = {"skip_loop_filter": "all"}, 1
    try:
        return next((frame.rotation for frame in codec.decode(keyframe) or codec.decode(None)), 0)
    except av.FFmpegError:
        return 0


def _judge(times: np.ndarray, jumps: bool) -> Literal["clean", "flawed", "useless"]:
    """Timestamps are clean if each frame has its own, so that a time identifies a frame."""
    if np.isnan(times).any():
        return "flawed"
    distinct = len(np.unique(times))
    if distinct == 1 < len(times):
        return "useless"
    # More disorder than a codec can make is a clock that restarts.
    disorder = np.abs(np.argsort(times) - np.arange(len(times))).max()
    jumped = jumps and np.abs(np.diff(times)).max(initial=0) > MAX_JUMP_SECONDS
    return "flawed" if distinct < len(times) or disorder > MAX_REORDERING or jumped else "clean"


def _divide(times: np.ndarray, shown: np.ndarray, keyframes: list[int]) -> list[Part]:
    displayed = np.sort(times[shown])
    entries = [(0, -math.inf, 0)]
    for packet, frame in zip(keyframes, np.searchsorted(displayed, times[keyframes]), strict=True):
        if shown[packet] and frame - entries[-1][2] >= _MIN_PART_FRAMES:
            entries.append((packet, float(times[packet]), int(frame)))
    entries.append((len(times), math.inf, len(displayed)))
    # In an open GOP a part's last frames are stored after the next part's keyframe.
    earliest_left = np.minimum.accumulate(times[::-1])[::-1]
    return [
        Part(packet, int(np.searchsorted(earliest_left, end)), start, end, frame, stop - frame)
        for (packet, start, frame), (_, end, stop) in pairwise(entries)
    ]


def _ends_early(
    path: str,
    bounds: Bounds,
    container: InputContainer,
    stream: VideoStream,
    times: np.ndarray,
    duration: float,
) -> bool:
    """Whether the header promises more than any stream delivers."""
    if container.format.name == "avi":  # A cut AVI has its duration scaled to the file's size.
        promised = float(stream.frames * (stream.time_base or 0))
    else:
        promised = (container.duration or 0) / av.time_base
    slack = max(0.5, 3 * duration / len(times))
    if promised <= duration + slack:
        return False
    # The sound may simply run on, or the last frame stay up.
    with open_container(path, bounds.max_pixels) as again:
        ends = (
            ((packet.pts or packet.dts or 0) + (packet.duration or 0)) * packet.time_base
            for packet in packets(again, [*again.streams])
        )
        # Formats differ on whether a duration counts from zero or from the first timestamp.
        return promised > float(max(ends, default=0)) - min(origin_seconds(again), 0) + slack
