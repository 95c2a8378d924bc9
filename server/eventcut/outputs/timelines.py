"""Editors' timelines, through OpenTimelineIO: one clip for each segment, end to end."""

import math
import re
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import opentimelineio as otio
from opentimelineio.opentime import RationalTime, TimeRange

from eventcut.result import Result

_TIMECODE_RATES = (24000 / 1001, 24, 25, 30000 / 1001, 30, 48, 50, 60000 / 1001, 60)


def to_otio(result: Result, source: str) -> str:
    fps, rate = result.video.fps, _timecode_rate(result.video.fps)
    timeline = _timeline(result, source, rate if math.isclose(fps, rate, rel_tol=2e-4) else fps)
    return str(otio.core.serialize_json_to_string(timeline)) + "\n"


def to_edl(result: Result, source: str) -> str:
    rate = _timecode_rate(result.video.fps)
    drops = _drops_frames(result, rate)
    # The adapter always drops frames at 29.97. Non-drop timecode is spelt as at 30.
    label_rate = rate if drops else round(rate)
    timeline = _timeline(result, source, rate, label_rate)
    text = otio.adapters.write_to_string(timeline, "cmx_3600", rate=label_rate, reelname_len=None)
    title, events = text.split("\n", 1)
    return f"{title}\nFCM: {'DROP FRAME' if drops else 'NON-DROP FRAME'}\n{events}"


def to_fcp7(result: Result, source: str) -> str:
    rate = _timecode_rate(result.video.fps)
    timeline = _timeline(result, source, rate)
    root = ElementTree.fromstring(otio.adapters.write_to_string(timeline, "fcp_xml"))
    drops = _drops_frames(result, rate)
    for timecode in root.iter("timecode"):  # The adapter's own choice ignores the video's.
        start = RationalTime(int(timecode.findtext("frame", "0")), rate)
        spelt = {
            "string": start.to_timecode(rate, drops),
            "displayformat": "DF" if drops else "NDF",
        }
        for field in timecode:
            field.text = spelt.get(field.tag, field.text)
    body = ElementTree.tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE xmeml>\n{body}\n'


def _timecode_rate(fps: float) -> float:
    """The lowest rate that has timecode and is a whole multiple of `fps`, or else the nearest."""
    for rate in _TIMECODE_RATES:
        if math.isclose(rate / fps, max(1, round(rate / fps)), rel_tol=2e-4):
            return rate
    return min(_TIMECODE_RATES, key=lambda rate: abs(rate - fps))


def _drops_frames(result: Result, rate: float) -> bool:
    return ";" in (result.video.timecode or "") and rate in (30000 / 1001, 60000 / 1001)


def _start_frame(result: Result, rate: float) -> int:
    timecode = result.video.timecode or "00:00:00:00"
    try:
        spelt = timecode if _drops_frames(result, rate) else timecode.replace(";", ":")
        return int(otio.opentime.from_timecode(spelt, rate).value)
    except ValueError:  # A tag that is no timecode at this rate.
        return 0


def _edges(result: Result, rate: float) -> list[int]:
    """Where each segment starts, and the last one ends, in frames at `rate`."""
    video = result.video
    points = [(segment.start_frame, segment.start - video.start) for segment in result.segments[1:]]
    points.append((video.frames, video.duration - video.start))
    steady = all(abs(time - frame / video.fps) < 0.5 / video.fps for frame, time in points)
    # Count frames where that is sound. With a variable rate or lost frames, only time is.
    seconds = (frame / video.fps if steady else time for frame, time in points)
    edges = sorted({0, *(round(value * rate) for value in seconds)})
    return edges if len(edges) > 1 else [0, 1]


def _timeline(
    result: Result, source: str, rate: float, label_rate: float | None = None
) -> otio.schema.Timeline:
    def frames(start: int, end: int) -> TimeRange:
        unit = label_rate or rate
        return TimeRange(RationalTime(start, unit), RationalTime(end - start, unit))

    path = Path(source)
    # A line break in a name would start a new record in an EDL.
    name = "".join(letter if letter.isprintable() else " " for letter in path.name) or "video"
    url = path.as_uri() if path.is_absolute() else quote(name)
    first, edges = _start_frame(result, rate), _edges(result, rate)
    track = otio.schema.Track("V1")
    for start, end in pairwise(edges):
        media = otio.schema.ExternalReference(url, frames(first, first + edges[-1]))
        media.name = name
        clip = otio.schema.Clip(name, media, frames(first + start, first + end))
        clip.metadata["cmx_3600"] = {
            "reel": re.sub(r"[^A-Z0-9]", "", path.stem.upper())[:8] or "AX"
        }
        track.append(clip)
    timeline = otio.schema.Timeline(name, [track], frames(0, 0).start_time)
    picture = {"width": result.video.width, "height": result.video.height}
    timeline.metadata["fcp_xml"] = {
        "media": {"video": {"format": {"samplecharacteristics": picture}}}
    }
    return timeline
