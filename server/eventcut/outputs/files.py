"""Naming the files that commands write, and overwriting none unless asked."""

from collections.abc import Iterable
from pathlib import Path

from eventcut.errors import OutputError


def numbered(folder: Path, video: Path, count: int, suffix: str) -> list[Path]:
    """VIDEO-001.SUFFIX and so on, padded so that they sort in order."""
    digits = max(3, len(str(count)))
    return [folder / f"{video.stem}-{number:0{digits}}{suffix}" for number in range(1, count + 1)]


def claim(paths: Iterable[Path], video: Path, *, overwrite: bool) -> None:
    """Make the folders for `paths`, after checking that writing them all would lose nothing."""
    paths = list(paths)
    for path in filter(Path.exists, paths):
        if video.exists() and path.samefile(video):
            raise OutputError(f"{path} is the video itself. Choose another name for the output.")
        if path.is_file() and not overwrite:
            raise OutputError(f"{path} exists. Choose another place, or add --overwrite.")
    for folder in {path.parent for path in paths}:
        folder.mkdir(parents=True, exist_ok=True)
