"""From folders, globs, lists and URLs to the videos that they name."""

import glob
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from eventcut.errors import EventcutError, OptionError, VideoError, needs_extra
from eventcut.video.source import VIDEO_SUFFIXES


def locate(location: str) -> tuple[AbstractFileSystem, str]:
    if "://" not in location:  # fsspec would read "a::b" or "data:x" in a plain path as protocols.
        return LocalFileSystem(), LocalFileSystem._strip_protocol(f"file://{location}")
    try:
        with needs_extra("s3"):
            return url_to_fs(location)
    except ValueError as error:
        raise OptionError(f"Cannot use {location}: {error}.") from error


@contextmanager
def reading(location: str) -> Iterator[None]:
    try:
        yield
    except EventcutError:
        raise
    except Exception as error:  # Each store has errors of its own.
        reason = "it does not exist" if isinstance(error, FileNotFoundError) else error
        raise VideoError(f"Cannot read {location}: {reason}. Check the path and access.") from error


def find_videos(inputs: Iterable[str]) -> list[str]:
    """Return absolute paths and URLs, each once."""
    videos: list[str] = []
    for given in inputs:
        with reading(given):
            found = _listed(given) if given.lower().endswith(".txt") else _expand(given)
        if not found:
            raise OptionError(f"There is no video at {given}. Check the path.")
        videos += found
    return list(dict.fromkeys(videos))


def _listed(listing: str) -> list[str]:
    """One input a line. One that names nothing is kept, so that its row says so."""
    system, path = locate(listing)
    try:
        lines = system.cat_file(path).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise OptionError(f"{listing} is not UTF-8 text. Save it as UTF-8.") from error
    videos = []
    for entry in filter(None, (line.strip().strip('"') for line in lines)):
        # Asking a store about each of a million plain file names would take hours.
        plain = _is_video(entry) and "*" not in entry
        videos += ([] if plain else _expand(entry)) or [_full_name(*locate(entry))]
    return videos


def _expand(given: str) -> list[str]:
    system, path = locate(given)
    if system.isfile(path):
        return [_full_name(system, path)]
    if system.isdir(path):
        paths = system.find(path)
    else:
        paths = system.glob(path) if glob.has_magic(path) else []
    return [_full_name(system, path) for path in sorted(paths) if _is_video(path)]


def _is_video(path: str) -> bool:
    name = PurePosixPath(path)
    return name.suffix.lower() in VIDEO_SUFFIXES and not name.name.startswith("._")


def _full_name(system: AbstractFileSystem, path: str) -> str:
    return path if isinstance(system, LocalFileSystem) else str(system.unstrip_protocol(path))
