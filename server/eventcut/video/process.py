"""The main process's handle on one decoder process."""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from eventcut.errors import CancelledError, DecoderError, LimitError

# Enough chunks to hold a part, so that a worker can decode one while an earlier one is being read.
READ_AHEAD_CHUNKS = 16
POLL_SECONDS = 0.1
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would unmap each video's frame buffers, and fault the next video's in page by page.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


@dataclass
class Watch:
    """The reasons to stop waiting for a video."""

    max_run_seconds: float
    max_stall_seconds: float
    cancel: threading.Event | None = None
    started: float = field(default_factory=time.monotonic)

    def check(self) -> None:
        if self.cancel and self.cancel.is_set():
            raise CancelledError("The detection was cancelled.")
        if time.monotonic() - self.started > self.max_run_seconds:
            raise LimitError(
                f"The video took longer than the limit of {self.max_run_seconds:g} seconds. "
                "Divide it, or raise max_run_seconds."
            )


class Worker:
    """Runs one job of `eventcut.video.jobs` at a time."""

    def __init__(self) -> None:
        # Not multiprocessing, which would import the user's main script again.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "eventcut.video.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent, which finishes its requests first.
        )
        self._replies: queue.Queue[tuple[str, Any]] = queue.Queue(READ_AHEAD_CHUNKS)
        self._heard = time.monotonic()
        self._busy = False
        self._reader = threading.Thread(target=self._read, name="eventcut-reader", daemon=True)
        self._reader.start()

    @property
    def idle(self) -> bool:
        return not self._busy and self._process.poll() is None

    def run(self, watch: Watch, job: str, *arguments: object) -> Iterator[Any]:
        """Start the job at once, and return its replies."""
        assert self._process.stdin
        self._busy = True
        with contextlib.suppress(OSError):  # The reader reports a death.
            pickle.dump((job, arguments), self._process.stdin)
            self._process.stdin.flush()
        return self._receive(watch)

    def kill(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        while self._reader.is_alive() and not sys.is_finalizing():
            with contextlib.suppress(queue.Empty):
                self._replies.get_nowait()  # The reader may be waiting for room.
            self._reader.join(0.001)

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                reply = pickle.load(pipe)
                self._heard = time.monotonic()
                if reply[0] != "alive":
                    self._replies.put(reply)
        self._replies.put(("dead", None))

    def _receive(self, watch: Watch) -> Iterator[Any]:
        while True:
            kind, value = self._next_reply(watch)
            if kind == "dead":
                raise DecoderError(
                    f"The decoder crashed on this video (exit status {self._process.wait()}). "
                    "Try again; if it recurs, convert the video to H.264."
                )
            if kind == "item":
                yield value
                continue
            self._busy = False
            if kind == "error":
                raise value
            return

    def _next_reply(self, watch: Watch) -> tuple[str, Any]:
        self._heard = time.monotonic()
        while time.monotonic() - self._heard < watch.max_stall_seconds:
            watch.check()
            with contextlib.suppress(queue.Empty):
                return self._replies.get(timeout=POLL_SECONDS)
        raise DecoderError(
            f"The decoder hung on this video for {watch.max_stall_seconds:g} seconds. Try again; "
            "if it recurs, convert the video to H.264 or raise max_stall_seconds."
        )
