"""Cutting a video into clips with the ffmpeg program, and checking that each is frame-exact."""

import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import ffmpeg

from eventcut.detector import Detector
from eventcut.errors import DependencyError, OutputError, VideoError
from eventcut.result import Result

_LEADS_SECONDS = (0.5, 20.0, None)
"""How far before a clip to seek. Transport streams need a long lead to meet a keyframe. The last
resort, for broken timestamps, is to count frames from the start."""
_MARGIN_SECONDS = 5e-5


class Clip(NamedTuple):
    start: float
    end: float
    start_frame: int
    end_frame: int


def require_ffmpeg() -> None:
    if not shutil.which("ffmpeg"):
        raise DependencyError(
            "Splitting needs the ffmpeg program, 5.1 or later, and it is not on the PATH. Install "
            "it with `apt install ffmpeg`, `brew install ffmpeg` or `winget install ffmpeg`."
        )


def plan_clips(result: Result, *, drop_transitions: bool = False) -> list[Clip]:
    """One clip a segment; with `drop_transitions`, less the frames of gradual transitions."""
    spans = [b.span for b in reversed(result.boundaries) if b.span and drop_transitions]
    clips = []
    for segment in result.segments:
        clip = Clip(segment.start, segment.end, segment.start_frame, segment.end_frame)
        while spans and spans[-1].end_frame <= clip.start_frame:
            spans.pop()
        for span in spans[:-3:-1]:  # A segment meets at most one span at each end.
            if span.start_frame <= clip.start_frame:
                clip = clip._replace(start=span.end, start_frame=span.end_frame)
            elif span.start_frame < clip.end_frame:
                clip = clip._replace(end=span.start, end_frame=span.start_frame)
        if clip.start_frame < clip.end_frame:
            clips.append(clip)
    return clips


def write_clips(
    detector: Detector, video: Path, clips: list[Clip], paths: list[Path], crf: int = 18
) -> Iterator[Path]:
    """Encode each clip as H.264 and AAC in MP4. Yields each path when its file is complete."""
    require_ffmpeg()
    stream = detector.index(video).stream

    def write(clip: Clip, path: Path) -> Path:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
            partial = Path(scratch, "clip.mp4").absolute()
            for lead in _LEADS_SECONDS:
                _encode(video, stream, clip, lead, partial, crf)
                if _frames_in(detector, partial) == clip.end_frame - clip.start_frame:
                    return partial.replace(path)
        raise OutputError(
            f"ffmpeg does not find the frames of {path.name} where the decoder did, which points "
            "to damage in the video. Convert it to H.264 first, and split that."
        )

    # x264 has threads of its own; a second clip fills the gaps while one seeks.
    with ThreadPoolExecutor(max(2, detector.pool.cores // 4)) as pool:
        yield from pool.map(write, clips, paths)


def _frames_in(detector: Detector, path: Path) -> int:
    try:
        return detector.index(path).frames
    except VideoError:
        return 0


def _encode(video: Path, stream: int, clip: Clip, lead: float | None, path: Path, crf: int) -> None:
    seek: dict[str, Any] = {}
    trim = f"start={max(0, clip.start - _MARGIN_SECONDS):.6f}:end={clip.end - _MARGIN_SECONDS:.6f}"
    if lead is None:
        video_trim, clock = f"start_frame={clip.start_frame}:end_frame={clip.end_frame}", []
    else:
        video_trim, clock = trim, ["-copyts", "-start_at_zero"]
        if clip.start > lead:
            seek = {"ss": f"{clip.start - lead:.6f}", "noaccurate_seek": None}
    # The prefix stops a name from being read as an option or a protocol.
    source = ffmpeg.input(f"file:{video.absolute()}", **seek)
    output = ffmpeg.output(
        source[str(stream)],
        source["a?"],
        f"file:{path}",
        vf=f"trim={video_trim},pad=ceil(iw/2)*2:ceil(ih/2)*2",
        af=f"atrim={trim}",
        output_ts_offset=f"{-clip.start:.6f}",
        fps_mode="passthrough",
        vcodec="libx264",
        preset="veryfast",
        crf=crf,
        pix_fmt="yuv420p",
        acodec="aac",
        map_chapters=-1,
        **{"enc_time_base:v": "1/120000"},
    )
    try:
        output.global_args("-nostdin", "-v", "error", "-y", *clock).run(quiet=True)
    except ffmpeg.Error as error:
        reason = error.stderr.decode(errors="replace").strip().splitlines()[-2:]
        raise OutputError(
            f"ffmpeg failed: {' '.join(reason)} (It must be 5.1 or later, with libx264.)"
        ) from error
