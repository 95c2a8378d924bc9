"""A synthetic film editor: endless short edits whose transitions are known exactly."""

from collections import Counter
from fractions import Fraction

import av
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from eventcut.evaluation.labels import Transition
from eventcut_export.training.default import takes
from eventcut_export.training.default.footage import Clip
from eventcut_export.training.default.joins import join
from eventcut_export.training.default.takes import HEIGHT, WIDTH, log_uniform

Edit = tuple[NDArray[np.uint8], list[Transition]]
"""Frames (T, height, width, 3) and the transitions among them, which may overhang the ends."""


class Editor:
    def __init__(self, clips: list[Clip], frames: int) -> None:
        self._frames = frames
        self._shots = [(clip, shot) for clip in clips for shot in clip.shots]
        self._stretches = [(c, s) for c in clips for s in c.known_stretches if len(s) >= 48]
        # Neither the largest groups nor the shortest shots should dominate.
        sizes = Counter(clip.group for clip in clips)
        weights = np.array([min(len(s), 150) / sizes[c.group] ** 0.25 for c, s in self._shots])
        self._weights = weights / weights.sum()

    def edit(self, random: Generator) -> Edit:
        torch.manual_seed(random.integers(2**31))
        if self._stretches and random.random() < 0.22:
            pictures, transitions = self._excerpt(random)
        else:
            pictures, transitions = self._assemble(random)
        if random.random() < 0.12:
            pictures, transitions = _repeat_frames(random, pictures, transitions)
        pictures = _package(random, pictures, self._still(random))
        frames = (pictures.clamp(0, 1) * 255 + 0.5).byte().permute(0, 2, 3, 1).contiguous().numpy()
        return _compress(random, frames) if random.random() < 0.3 else frames, transitions

    def _excerpt(self, random: Generator) -> tuple[Tensor, list[Transition]]:
        """A stretch of a real clip as it is, with its real transitions and false alarms."""
        clip, stretch = self._stretches[random.integers(len(self._stretches))]
        start = stretch.start + int(random.integers(max(1, len(stretch) - self._frames)))
        source = clip.pictures(np.minimum(start + np.arange(self._frames), stretch[-1]))
        pictures = F.avg_pool2d(source, 2) if random.random() < 0.6 else takes.film(random, source)
        inside = [(old - start, new - start) for old, new in clip.transitions if old < stretch[-1]]
        return takes.grade(random, pictures), inside

    def _assemble(self, random: Generator) -> tuple[Tensor, list[Transition]]:
        fps = random.choice(
            [12, 15, 24, 25, 30, 50, 60], p=[0.05, 0.05, 0.25, 0.2, 0.33, 0.04, 0.08]
        )
        pace = log_uniform(random, 5, 30) if random.random() < 0.2 else log_uniform(random, 25, 150)
        gradual_share = random.choice([0.1, 0.45, 0.9])
        lead = int(random.integers(30))
        pieces: list[Tensor] = []
        transitions: list[Transition] = []
        position, overlap, source, tail = -lead, 0, None, None
        while position < self._frames:
            body = max(1 if random.random() < 0.3 else 3, round(random.gamma(1.5, pace / 1.5)))
            body = min(body, max(1, self._frames - position - overlap))
            next_overlap = 0
            if random.random() < gradual_share:
                next_overlap = max(2, round(fps * 3 * random.beta(1.05, 3.2)))
            elif random.random() < 0.05:  # Converting frame rates can blend the frame at a cut.
                next_overlap = 1
            if overlap > 1 or next_overlap > 1:
                body = max(body, 3)
            before = pieces[-1][-3:] if pieces else None
            take, source = self._next_take(
                random, overlap + body + next_overlap, fps, source, before
            )
            if tail is not None and overlap == 1:
                share = random.uniform(0.15, 0.85)
                pieces.append(torch.lerp(tail, take[:1], share))
                transitions.append((position - (share > 0.5), position + (share <= 0.5)))
            elif tail is not None:
                pieces += [join(random, tail, take[:overlap])] if overlap else []
                transitions.append((position - 1, position + overlap))
            pieces.append(take[overlap : overlap + body])
            position += overlap + body
            tail, overlap = take[overlap + body :], next_overlap
        return torch.cat(pieces)[lead : lead + self._frames], transitions

    def _next_take(
        self, random: Generator, length: int, fps: float, last: int | None, before: Tensor | None
    ) -> tuple[Tensor, int | None]:
        """Return a take that visibly differs from the frames `before`, and the shot it is from."""
        for attempt in range(4):
            kind, source = random.random(), None
            if kind < 0.07:
                take = takes.graphics(random, length)
                take = takes.film(random, take) if random.random() < 0.3 else take
            elif kind < 0.085 and length > fps:
                take = torch.zeros(length, 3, HEIGHT, WIDTH) + takes.colour(random)
            else:
                source = self._choose_shot(random, None if attempt else last)
                take = self._play(random, source, length, fps)
            if before is None or _visible(before, take[:3]):
                break
        return takes.distract(random, take, self._still(random)), source

    def _choose_shot(self, random: Generator, last: int | None) -> int:
        """Often the last shot again, or its neighbour in the list, which tends to look alike."""
        kind = random.random()
        if last is None or kind > 0.4:
            return int(random.choice(len(self._shots), p=self._weights))
        return last if kind < 0.18 else (last + random.choice([-2, -1, 1, 2])) % len(self._shots)

    def _play(self, random: Generator, source: int, length: int, fps: float) -> Tensor:
        clip, shot = self._shots[source]
        speed = clip.fps / fps if random.random() < 0.5 else 1.0
        speed *= random.choice([1, 0, 0.4, 2, 4], p=[0.77, 0.04, 0.04, 0.11, 0.04])
        steps = np.full(length, speed * random.choice([1, -1]))
        if random.random() < 0.04:  # The picture freezes for a while, then goes on.
            steps[random.integers(length) :][: random.integers(3, 40)] = 0
        if random.random() < 0.04:  # Dropped frames.
            steps *= random.choice([1, 2, 3], length, p=[0.85, 0.1, 0.05])
        pictures = clip.pictures(takes.to_and_fro(random, shot, steps))
        if random.random() < 0.25:  # Two of these from one shot make a plain jump cut.
            return F.avg_pool2d(pictures, 2)
        return takes.grade(random, takes.film(random, pictures))

    def _still(self, random: Generator) -> Tensor:
        clip, shot = self._shots[random.integers(len(self._shots))]
        return F.avg_pool2d(clip.pictures(np.array([random.choice(shot)])), 2)[0]


def _visible(before: Tensor, after: Tensor) -> bool:
    """Whether a join stands out from the motion on both sides of it."""
    steps = torch.cat([before, after]).diff(dim=0).abs().mean((1, 2, 3)).tolist()
    across = steps.pop(len(before) - 1)
    return bool(across > min(0.012 + 2.5 * max(steps, default=0.02), 0.12))


def _repeat_frames(
    random: Generator, pictures: Tensor, transitions: list[Transition]
) -> tuple[Tensor, list[Transition]]:
    """Hold frames, as animation, pulldown and screen capture do."""
    count = len(pictures)
    if random.random() < 0.7:
        shown = (np.arange(count) / random.choice([1.2, 1.25, 2, 2, 2.5, 3, 4])).astype(int)
    else:
        shown = np.arange(count).repeat(random.geometric(random.uniform(0.3, 0.8), count))[:count]
    # Transitions past either end keep their distance from it.
    source = np.concatenate([np.arange(-999, 0), shown, shown[-1] + np.arange(1, 999)])
    moved = [
        (int(np.searchsorted(source, old, "right")) - 1000, int(np.searchsorted(source, new)) - 999)
        for old, new in transitions
    ]
    return pictures[shown], moved


def _package(random: Generator, pictures: Tensor, other: Tensor) -> Tensor:
    """Add what stays on screen across transitions: a look, borders, captions, insets, grain."""
    length = len(pictures)
    pictures = takes.grade(random, pictures) if random.random() < 0.4 else pictures
    if random.random() < 0.14:  # A night scene, in which all the shots share one dim palette.
        muted = torch.lerp(pictures.mean(1, keepdim=True), pictures, random.random())
        tint = log_uniform(random, 0.18, 0.7) * (1 + 0.2 * torch.randn(3, 1, 1))
        pictures = muted.clamp(min=0) ** random.uniform(1, 2) * tint + random.uniform(0, 0.06)
    if random.random() < 0.3:
        borders = [(int(random.integers(2, 10)), 0), (0, int(random.integers(4, 22))), (5, 7)]
        top, left = borders[random.choice(3, p=[0.5, 0.35, 0.15])]
        inner = F.interpolate(pictures, (HEIGHT - 2 * top, WIDTH - 2 * left), mode="bilinear")
        border = other if random.random() < 0.15 else torch.zeros_like(other)
        pictures = border.repeat(length, 1, 1, 1)
        pictures[:, :, top : HEIGHT - top, left : WIDTH - left] = inner
    for _ in range(random.choice([0, 1, 2, 4], p=[0.62, 0.2, 0.1, 0.08])):
        rows, columns = int(random.integers(4, 16)), int(random.integers(14, WIDTH + 1))
        top = HEIGHT - rows - 2 if random.random() < 0.6 else int(random.integers(HEIGHT - rows))
        left = int(random.integers(WIDTH - columns + 1))
        area = pictures[:, :, top : top + rows, left : left + columns]
        longest = random.choice([0.1, 20])
        showing = np.abs(
            takes.ramp(random, length, 0.1, longest) - takes.ramp(random, length, 0.1, longest)
        )
        opacity = takes.per_frame(showing if random.random() < 0.75 else np.ones(length))
        if random.random() < 0.5:
            panel = other[:, :rows, :columns] if random.random() < 0.4 else takes.colour(random)
            area.lerp_(panel, opacity * random.uniform(0.6, 1))
        text = takes.lettering(random, int(random.integers(1, 3)), rows)[..., :columns]
        area.lerp_(takes.colour(random), opacity * text)
    if random.random() < 0.2:
        pictures = pictures + torch.randn(length, 1, HEIGHT, WIDTH) * log_uniform(
            random, 0.002, 0.03
        )
    return pictures


def _compress(random: Generator, frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Pass through H.264, whose keyframes make the picture pulse."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt = WIDTH, HEIGHT, "yuv420p"
    encoder.time_base, encoder.thread_count, decoder.thread_count = Fraction(1, 25), 1, 1
    encoder.gop_size = int(random.choice([12, 30, 60, 250]))
    encoder.options = {"preset": "superfast", "crf": str(random.integers(12, 30))}
    packets = []
    for number, pixels in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        frame.pts = number
        packets += encoder.encode(frame)
    decoded = [f for packet in [*packets, *encoder.encode(), None] for f in decoder.decode(packet)]
    to_rgb = av.video.reformatter.VideoReformatter()
    return np.stack([to_rgb.reformat(f, format="rgb24", threads=1).to_ndarray() for f in decoded])
