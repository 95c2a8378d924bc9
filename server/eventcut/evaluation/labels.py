"""The one form into which every data set's labels are read."""

from dataclasses import dataclass, field
from pathlib import Path

from eventcut.options import Kind

Transition = tuple[int, int]
"""The last frame of the old shot and the first frame of the new one. A cut's differ by 1."""


@dataclass(frozen=True)
class LabelledVideo:
    name: str
    """Its key in the label file, and in a file of predictions."""
    path: Path | None = None
    """None if the video file was not found."""
    raters: list[list[float]] = field(default_factory=list)
    """For events: each rater's marks, in seconds."""
    duration: float | None = None
    agreement: float = 1.0
    rater_agreement: list[float] | None = None
    transitions: list[Transition] = field(default_factory=list)
    """For shots."""


@dataclass(frozen=True)
class Dataset:
    kind: Kind
    videos: list[LabelledVideo]
