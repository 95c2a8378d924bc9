"""NVIDIA's hardware decoder, through FFmpeg's cuvid decoders, which scale on the card."""

import functools
from collections.abc import Iterator

import av
from av import VideoCodecContext
from av.codec.hwaccel import HWAccel
from av.video.stream import VideoStream

from eventcut.errors import BackendError


def _create(codec: str) -> VideoCodecContext:
    device = HWAccel("cuda", allow_software_fallback=False, options={"primary_ctx": "1"})
    context = av.CodecContext.create(f"{codec}_cuvid", "r", hwaccel=device)
    assert isinstance(context, VideoCodecContext)
    return context


@functools.cache
def _keep_cuda_alive() -> VideoCodecContext:
    """Hold the CUDA context, which would otherwise be built again for every video."""
    return _create("h264")


def open_decoder(stream: VideoStream, size: tuple[int, int]) -> VideoCodecContext:
    """Return a decoder for the packets of `stream` whose frames have this (width, height)."""
    _keep_cuda_alive()
    source = stream.codec_context
    decoder = _create(source.codec.canonical_name)
    decoder.width, decoder.height = source.width, source.height
    decoder.extradata = source.extradata
    decoder.options = {"resize": "{}x{}".format(*size)}
    decoder.open()
    return decoder


def check() -> Iterator[bool]:
    """Raise `BackendError` unless NVDEC can be opened."""
    try:
        _keep_cuda_alive()
        _create("h264").open()
    except (av.FFmpegError, ValueError) as error:
        raise BackendError(
            f"NVDEC is not available ({error}). It needs an NVIDIA card and driver; in a "
            "container, add 'video' to NVIDIA_DRIVER_CAPABILITIES. Or use the software decoder."
        ) from error
    yield True
