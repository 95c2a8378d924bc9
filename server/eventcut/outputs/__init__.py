"""A result as the files that people work with."""

from typing import NamedTuple

from eventcut.errors import OutputError
from eventcut.options import Format
from eventcut.outputs import text
from eventcut.result import Result


class FileType(NamedTuple):
    media_type: str
    suffix: str


FILE_TYPES: dict[Format, FileType] = {
    "json": FileType("application/json", ".json"),
    "table": FileType("text/plain", ".txt"),
    "csv": FileType("text/csv", ".csv"),
    "otio": FileType("application/vnd.pixar.opentimelineio+json", ".otio"),
    "edl": FileType("text/plain", ".edl"),
    "fcp7": FileType("application/xml", ".xml"),
    "vtt": FileType("text/vtt", ".vtt"),
    "ffmetadata": FileType("text/plain", ".ffmeta"),
}


def render(result: Result, format: Format, source: str = "video") -> str:
    """Write `result` in `format`. Timelines link to `source`, the video's path or file name."""
    try:
        if format in ("otio", "edl", "fcp7"):
            from eventcut.outputs import timelines  # OpenTimelineIO is slow to import.

            return str(getattr(timelines, f"to_{format}")(result, source))
        return str(getattr(text, f"to_{format}")(result))
    except (ValueError, OverflowError) as error:
        raise OutputError(
            f"This result cannot be written as {format}: {error}. Choose another format."
        ) from error
