"""A decoder process: reads `(job name, arguments)` and writes replies, all as pickles.

A reply is `("item", value)`, `("done", None)`, `("error", exception)` or `("alive", None)`.
"""

import os
import pickle
import sys
import threading
import time
from typing import BinaryIO

import av

from eventcut.errors import EventcutError, VideoError
from eventcut.video import container, jobs

_HEARTBEAT_SECONDS = 0.25


class _Replies:
    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()

    def send(self, kind: str, value: object = None) -> None:
        try:
            with self._lock:
                pickle.dump((kind, value), self._pipe, protocol=5)
                self._pipe.flush()
        except BrokenPipeError:
            os._exit(0)


def _beat(replies: _Replies) -> None:
    """Report headway on jobs that are slow to give an item, and never outlive the parent."""
    parent, seen = os.getppid(), 0
    while os.getppid() == parent:
        time.sleep(_HEARTBEAT_SECONDS)
        if seen != (seen := container.packets_read):
            replies.send("alive")
    os._exit(0)


def main() -> None:
    replies = _Replies(os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A library's print must not reach the pipe.
    threading.Thread(target=_beat, args=(replies,), daemon=True).start()
    while True:
        try:
            name, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        try:
            for item in getattr(jobs, name)(*arguments):
                replies.send("item", item)
        except EventcutError as error:
            replies.send("error", error)
        except (av.FFmpegError, OSError) as error:
            message = f"The video cannot be read: {error.strerror}. Try converting it to H.264."
            replies.send("error", VideoError(message))
        else:
            replies.send("done")


if __name__ == "__main__":
    main()
