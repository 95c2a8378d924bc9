"""From a decoded frame to a small upright RGB picture."""

from fractions import Fraction
from typing import Any

import numpy as np
from av import VideoFrame
from av.filter import Graph
from av.video.reformatter import ColorPrimaries, ColorTrc, Interpolation, VideoReformatter
from numpy.typing import NDArray

from eventcut.video.types import Feed

_LIKE_PILLOW = (
    Interpolation.BILINEAR
    | Interpolation.ACCURATE_RND
    | Interpolation.FULL_CHR_H_INT
    | Interpolation.FULL_CHR_H_INP
)
_HDR_CURVES = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_SDR: dict[str, Any] = {
    "dst_color_trc": ColorTrc.BT709,
    "dst_color_primaries": ColorPrimaries.BT709,
}
# Averaging costs time for each pixel read. Sixteen to an output pixel are enough to stop aliasing.
_OVERSAMPLING = 4


class Scaler:
    """Keeps FFmpeg's scalers between frames: setting one up costs more than using it."""

    def __init__(self, feed: Feed, *, tone_map: bool = False) -> None:
        """`tone_map` is for pictures that people will see, in which HDR would look washed out."""
        self._feed, self._tone_map = feed, tone_map
        self._thin, self._final = VideoReformatter(), VideoReformatter()

    def __call__(self, frame: VideoFrame, rotation: int) -> NDArray[np.uint8]:
        """Return RGB (height, width, 3), turned anticlockwise by `rotation` degrees."""
        turns = round(rotation / 90) % 4
        width, height = self._feed.width, self._feed.height
        if turns % 2:
            width, height = height, width
        if frame.height % 4 and frame.interlaced_frame:
            frame = _as_progressive(frame)
        method = _LIKE_PILLOW
        if self._feed.resize == "fast":
            method = Interpolation.AREA
            thin_width, thin_height = _OVERSAMPLING * width, _OVERSAMPLING * height
            if frame.width * frame.height > 8 * thin_width * thin_height:
                frame = self._thin.reformat(
                    frame, thin_width, thin_height, interpolation=Interpolation.POINT, threads=1
                )
        colours = _SDR if self._tone_map and frame.color_trc in _HDR_CURVES else {}
        small = self._final.reformat(
            frame, width, height, "rgb24", interpolation=method, threads=1, **colours
        )
        pixels: NDArray[np.uint8] = small.to_ndarray()  # type: ignore[assignment]
        return np.rot90(pixels, turns) if turns else pixels


def _as_progressive(frame: VideoFrame) -> VideoFrame:
    """FFmpeg 9 scales fields apart, and refuses if their chroma rows are uneven, as at 720x486."""
    graph = Graph()
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
    )
    graph.link_nodes(source, graph.add("setfield", "prog"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()


def sharpness(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The mean step between neighbouring pixels of each picture in (n, height, width, 3)."""
    green = pixels[..., 1].astype(np.int16)
    across, down = np.abs(np.diff(green, axis=2)), np.abs(np.diff(green, axis=1))
    return across.mean(axis=(1, 2), dtype=np.float32) + down.mean(axis=(1, 2), dtype=np.float32)
