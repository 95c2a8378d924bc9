"""Small videos made with PyAV alone, so that most tests need no ffmpeg program."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image


def shots(*lengths, size=(160, 90)):
    """Yield RGB frames of unlike shots of these lengths, each a slow pan over coloured clouds."""
    width, height = size
    for seed, length in enumerate(lengths):
        random = np.random.default_rng(seed)
        tint = random.integers(0, 100, 3)
        cells = (random.integers(0, 156, (9, 32, 3)) + tint).astype(np.uint8)
        scene = np.asarray(Image.fromarray(cells).resize((2 * width, height), Image.BICUBIC))
        for index in range(length):
            left = round((1 - np.cos(index / 150)) * width / 2)
            yield np.ascontiguousarray(scene[:, left : left + width])


def write_video(path, frames, rate=25, codec="libx264", pix_fmt="yuv420p", **codec_options):
    """Encode RGB `frames` at `path`, in the container that its suffix names."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=Fraction(rate), options=codec_options)
        encoder = stream.codec_context
        encoder.pix_fmt = pix_fmt
        for index, pixels in enumerate(frames):
            if index == 0:
                encoder.height, encoder.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path
