"""Opening a file so that FFmpeg reads that file and nothing else."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import av
from av.container import InputContainer
from av.stream import Stream

from eventcut.errors import VideoError

if TYPE_CHECKING:
    Packet = av.Packet[Any]
else:
    Packet = av.Packet  # Generic only in the type stubs.

# Formats that hold their own pictures. Playlists, concat lists and image sequences name other
# files, so they are absent.
_FORMATS = (
    "mov,matroska,mpegts,mpeg,avi,flv,mxf,asf,ogg,nut,dv,rm,wtv,gxf,ivf,yuv4mpegpipe,gif,apng,"
    "h264,hevc,vvc,obu,av1,m4v,mpegvideo,h263,vc1,dnxhd,mjpeg"
)

# Tags are often not UTF-8. PyAV 19 tolerates that and drops the argument.
_LENIENT: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}

packets_read = 0
"""Grows while this process makes headway; the worker's heartbeat watches it."""


def size_guard(max_pixels: int) -> dict[str, str]:
    """Decoder options against giant frames. Near misses are left to the check that names them."""
    return {"max_pixels": str(min(max(4 * max_pixels, 2**25), 2**31 - 1))}


@contextmanager
def open_container(path: str, max_pixels: int, *, probe: bool = True) -> Iterator[InputContainer]:
    """Without `probe`, trust the header: do not decode the first frames to learn about them."""
    options = {
        "format_whitelist": _FORMATS,
        "protocol_whitelist": "none",
        # PyAV turns this on, and the guesses are out of order where an AVI has B-frames.
        "fflags": "-genpts",
        **({"skip_loop_filter": "all"} if probe else {"skip_frame": "all", "probesize": "32"}),
        **size_guard(max_pixels),
    }
    # Through a descriptor FFmpeg never sees a name, which it might read as a pattern or a URL.
    with io.FileIO(path) as named, io.FileIO(named.fileno(), closefd=False) as file:
        try:
            container = av.open(file, "r", options=options, **_LENIENT)
        except (av.FFmpegError, OSError) as error:
            file.seek(4)
            if file.read(4) == b"ftyp":
                raise VideoError(
                    "This MP4 or MOV file has no readable index, as happens when a recording or "
                    "a copy is cut short. Use the complete file."
                ) from error
            raise VideoError(
                "This file is not a video, or its header is damaged. Use a video file such as "
                "MP4, MOV, MKV, WebM, AVI, MXF or MPEG-TS; playlists are not followed."
            ) from error
        with container:
            yield container


def packets(container: InputContainer, streams: list[Stream]) -> Iterator[Packet]:
    """Yield the packets of `streams` that hold data, up to the end or the first unreadable one."""
    global packets_read
    for stream in container.streams:
        if stream not in streams:
            stream.discard = av.stream.Discard.all
    try:
        for packet in container.demux(streams):
            packets_read += 1
            if packet.size:
                yield packet
    except (av.FFmpegError, OSError):
        return  # The index compares what was read with the header, and warns.


def origin_seconds(container: InputContainer) -> float:
    """The timestamp that `ffmpeg -ss` calls zero."""
    return (container.start_time or 0) / av.time_base
