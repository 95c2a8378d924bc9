"""The raw material of synthetic edits: real clips, divided into their own shots."""

import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import torch
from numpy.typing import NDArray

from eventcut.evaluation.labels import Transition
from eventcut.video.scaling import Scaler
from eventcut.video.types import Feed
from eventcut_export.training.videos import read_samples

_REVIEW = Path(__file__).with_name("footage_review.json")
_SHORTEST_SHOT_FRAMES = 12
_PATTERNS = "testsrc testsrc2 smptebars smptehdbars rgbtestsrc mandelbrot gradients sierpinski"


@dataclass(frozen=True)
class Clip:
    name: str
    group: str
    pixels: NDArray[np.uint8]
    """(T, height, width, 3): larger than the model's input, to leave room for zooming in."""
    fps: float
    transitions: list[Transition]
    unsure: list[Transition]
    """Stretches that may hold a transition. They are neither shots nor examples of one."""

    def pictures(self, frames: np.ndarray) -> torch.Tensor:
        """Those frames as floats in 0..1, (T, 3, height, width)."""
        return torch.from_numpy(self.pixels[frames]).permute(0, 3, 1, 2).float().div_(255)

    @property
    def held_out(self) -> bool:
        """About an eighth of the groups, on which settings are chosen."""
        return zlib.crc32(self.group.encode()) % 8 == 0

    @property
    def shots(self) -> list[range]:
        return self._between(self.transitions + self.unsure)

    @property
    def known_stretches(self) -> list[range]:
        """Those in which every transition is labelled."""
        return self._between(self.unsure)

    def _between(self, breaks: list[Transition]) -> list[range]:
        found, start = [], 0
        for last_old, first_new in [*sorted(breaks), (len(self.pixels), 0)]:
            found.append(range(start, min(last_old + 1, len(self.pixels))))
            start = max(start, first_new)
        return [shot for shot in found if len(shot) >= _SHORTEST_SHOT_FRAMES]


def read_footage(*folders: Path, size: tuple[int, int]) -> list[Clip]:
    """Read each folder's MP4 files. A `sources.json` there may put them in groups."""
    review = json.loads(_REVIEW.read_text())["clips"]
    groups: dict[str, str] = {}
    for sources in filter(Path.exists, (folder / "sources.json" for folder in folders)):
        groups |= {name: clip["group"] for name, clip in json.loads(sources.read_text()).items()}

    def read(path: Path) -> Clip:
        pixels, times, _ = read_samples(path, Feed(*size))
        fps = (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 25.0
        known = review[path.name] if path.name in review else {"unsure": sudden_changes(pixels)}
        sure, unsure = ([(a, b) for a, b in known.get(k, [])] for k in ("transitions", "unsure"))
        return Clip(path.name, groups.get(path.name, path.name), pixels, fps, sure, unsure)

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(read, sorted(p for folder in folders for p in folder.glob("*.mp4"))))


def generated_patterns(size: tuple[int, int]) -> list[Clip]:
    """FFmpeg's generators: flat colours and mechanical motion, unlike anything a camera gives."""
    clips = []
    for name in _PATTERNS.split():
        for shape in ("160x90", "640x360"):
            graph = av.filter.Graph()
            seed = ":seed=1" if name in ("gradients", "sierpinski") else ""
            graph.link_nodes(
                graph.add(name, f"size={shape}:rate=25{seed}"), graph.add("buffersink")
            )
            graph.configure()
            scale, count = Scaler(Feed(*size)), 500 if name.startswith("testsrc") else 100
            pixels = np.array([scale(graph.vpull(), 0) for _ in range(count)])
            clips.append(Clip(f"{name} {shape}", "test patterns", pixels, 25, [], []))
    return clips


def sudden_changes(pixels: NDArray[np.uint8]) -> list[Transition]:
    """Suspected cuts in a clip that nobody has reviewed: steps far above those around them."""
    steps = np.abs(np.diff(pixels[:, ::4, ::4].astype(np.int16), axis=0)).mean(axis=(1, 2, 3))
    if not len(steps):
        return []
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 5), 11)
    usual = np.sort(nearby, axis=1)[:, -3]
    return [(int(frame), int(frame) + 1) for frame in np.flatnonzero(steps > 1.8 * usual + 3)]
