"""What passes between the main process and its decoder processes."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

CHUNK_FRAMES = 32
MAX_REORDERING = 32
"""No codec stores a frame further than this from its place in the display order."""


@dataclass(frozen=True)
class Bounds:
    """The limits that a decoder enforces. `Limits` is not used, as it would import pydantic."""

    max_pixels: int
    max_duration_seconds: float
    max_frames: int


@dataclass(frozen=True)
class Part:
    """A stretch that decodes on its own: the frames timed in `start..end`. Default: everything."""

    first_packet: int = 0
    end_packet: float = math.inf
    start: float = -math.inf
    end: float = math.inf
    first_frame: int = 0
    frames: int = 0
    threads: int = 1


@dataclass(frozen=True)
class Index:
    """What one pass over a file's packets reveals, without decoding them."""

    path: str
    bounds: Bounds
    stream: int
    codec: str
    width: int
    height: int
    """As stored."""
    pixel_aspect: float
    rotation: int
    """Degrees anticlockwise."""
    rate: float
    """The nominal frames a second."""
    frames: int
    duration: float
    first_time: float
    last_time: float
    timecode: str | None
    origin: float
    """The timestamp that is time zero."""
    reorder_depth: int
    described: bool
    """Whether the header, with this index, is all that a decoder needs."""
    timestamps: Literal["clean", "flawed", "useless"]
    parts: list[Part]
    warnings: list[str]

    @property
    def display_size(self) -> tuple[int, int]:
        size = (max(1, round(self.width * self.pixel_aspect)), self.height)
        return size[::-1] if round(self.rotation / 90) % 2 else size

    def end_after(self, time: float) -> float:
        """When the video ends, if its last frame to decode is at `time`."""
        return self.duration if time == self.last_time else time + 1 / self.rate


@dataclass(frozen=True)
class Feed:
    """The pictures that one track of a model needs. The fields are those of `TrackSpec`."""

    width: int
    height: int
    resize: Literal["fast", "exact"] = "fast"
    sampling: Literal["every_frame", "rate", "spread"] = "every_frame"
    samples_per_second: float = 10.0


@dataclass(frozen=True)
class Samples:
    """One feed's share of a chunk: n pictures, which stand for `repeats.sum()` samples."""

    pixels: NDArray[np.uint8]
    """RGB, (n, height, width, 3)."""
    repeats: NDArray[np.int64]
    times: NDArray[np.float64]
    """One for each sample."""
    sharpness: NDArray[np.float32]
    """One for each sample."""


@dataclass
class Chunk:
    """A run of consecutive frames."""

    times: list[float] = field(default_factory=list)
    end: float = 0.0
    """When the last frame leaves the display."""
    samples: list[Samples] = field(default_factory=list)
    """One entry for each feed."""
    damage: list[float] = field(default_factory=list)
    """The times near which decoding failed."""
    decoder: str = "software"
    seconds: float = 0.0
    """The time that decoding and scaling took."""
    ends_part: bool = False
