"""Sharing the decoder processes and the cores among the videos in flight."""

import functools
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from eventcut.video.process import POLL_SECONDS, Watch, Worker

# Several sessions keep a card's decoders busy while frames are copied and files are opened.
_NVDEC_SESSIONS = 4


class Slots:
    """A semaphore that serves its waiters in order, and lets them give up."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._line: deque[threading.Event] = deque()
        self._lock = threading.Lock()

    @property
    def wanted(self) -> int:
        """How many hold a slot or wait for one."""
        return len(self._line)

    @contextmanager
    def hold(self, watch: Watch) -> Iterator[None]:
        turn = threading.Event()
        with self._lock:
            self._line.append(turn)
            if len(self._line) <= self._count:
                turn.set()
        try:
            while not turn.wait(POLL_SECONDS):
                watch.check()
            yield
        finally:
            with self._lock:
                self._line.remove(turn)
                if len(self._line) >= self._count:
                    self._line[self._count - 1].set()


class Pool:
    """Decoder processes, started on demand and kept for the next video."""

    def __init__(self, cores: int) -> None:
        self.cores = cores
        # More videos than cores, as each also waits for the model.
        self.capacity = 2 * cores
        self.videos = Slots(self.capacity)
        self.long_videos = Slots(cores)
        """Long videos may take only half the slots, so that short ones always get a turn."""
        self.nvdec_sessions = threading.Semaphore(_NVDEC_SESSIONS)
        self._idle: dict[bool, list[Worker]] = {False: [], True: []}
        self._lock = threading.Lock()

    @property
    def share(self) -> int:
        """The cores that a video starting now may take."""
        return max(1, self.cores // max(1, self.videos.wanted))

    @property
    def standing_by(self) -> int:
        return len(self._idle[False])

    @property
    def waiting(self) -> int:
        """How many videos wait for their turn."""
        return max(0, self.videos.wanted - self.capacity) + max(
            0, self.long_videos.wanted - self.cores
        )

    def start(self, count: int) -> None:
        """Have `count` workers standing by. They load their libraries while the caller goes on."""
        with self._lock:
            self._idle[False] += [Worker() for _ in range(count - len(self._idle[False]))]

    @contextmanager
    def worker(self, *, nvdec: bool = False) -> Iterator[Worker]:
        """Lend a worker. One that comes back dead or in mid-job is discarded.

        Workers for NVDEC are kept apart, because each one's CUDA context is slow to make.
        """
        idle = self._idle[nvdec]
        with self._lock:
            while idle and not idle[-1].idle:
                idle.pop().kill()
            lent = idle.pop() if idle else None
        lent = lent or Worker()
        try:
            yield lent
        finally:
            with self._lock:
                keep = lent.idle and len(idle) < self.capacity + self.cores
                if keep:
                    idle.append(lent)
            if not keep:
                lent.kill()

    def stop_idle(self) -> None:
        with self._lock:
            for idle in self._idle.values():
                while idle:
                    idle.pop().kill()


@functools.cache
def _pool(process_id: int, cores: int) -> Pool:
    return Pool(cores)


def shared_pool(cores: int) -> Pool:
    """One pool for all the detectors of a process. A forked child gets its own."""
    return _pool(os.getpid(), cores)
