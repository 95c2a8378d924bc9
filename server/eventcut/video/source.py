"""From what a caller passes as a video to a file that the decoder processes can open."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from eventcut.errors import VideoError

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".f4v", ".mkv", ".webm", ".avi", ".flv", ".ogv", ".mxf"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".wmv", ".asf", ".dv", ".gif", ".y4m"),
}
"""Only for picking the videos out of a folder. A file given by name is judged by its contents."""

Source = str | os.PathLike[str] | BinaryIO


@contextmanager
def local_path(source: Source) -> Iterator[str]:
    """Yield an absolute path. Streams and pipes are copied, as decoding reads a file twice."""
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            path = Path(source).resolve()
            try:
                file: BinaryIO = stack.enter_context(Path(source).open("rb"))
            except OSError as error:
                raise VideoError(
                    f"Cannot open {source}: {error.strerror}. Check the path."
                ) from error
        else:
            path, file = Path(), source
        if not path.is_file():
            path = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="eventcut-")), "video"
            )
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy)
        if path.stat().st_size == 0:
            raise VideoError("The file is empty. Check that it was copied or uploaded in full.")
        yield str(path)
