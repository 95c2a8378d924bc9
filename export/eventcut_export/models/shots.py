"""The bundled shot detector: the papers' design, small enough to score every frame on a CPU."""

import torch
from torch import Tensor, nn

from eventcut_export.models.backbones import MobileNet
from eventcut_export.models.blocks import (
    BoundaryNetwork,
    Normalise,
    classifier,
    lag_distances,
    shifted,
    shrink,
)

_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_DILATIONS = (1, 2, 4, 8, 16, 4)
_CELLS, _LEVELS, _GROUP = 12, 3, 48
_GLOBAL_GROUPS, _LOOKS = 2, 16
_GROUPS = _CELLS * _LEVELS + _GLOBAL_GROUPS
_NOISE_FLOOR = 0.05


class LightShots(BoundaryNetwork):
    """Takes 64x48 frames as a 4x3 grid of cells, each described by pixels, texture and content.

    Comparing cell by cell tells a transition, which replaces every cell, from a caption or a
    passing car. Pixels are kept because a dissolve is a straight line only among pixels.
    """

    size = (64, 48)
    frame_parts = ("backbone", "texture", "content", "expand", "summary")
    halo = _LAGS[-1] + 1 + 2 + sum(_DILATIONS) + 2

    def __init__(self, *, pretrained: bool = False, width: int = 96) -> None:
        super().__init__()
        self.normalise = Normalise()
        self.backbone = MobileNet(stages=4, pretrained=pretrained)
        self.texture = nn.Sequential(nn.Conv2d(24, _GROUP, 2, stride=2), nn.BatchNorm2d(_GROUP))
        self.content = nn.Sequential(nn.Conv2d(48, _GROUP, 1), nn.BatchNorm2d(_GROUP))
        self.expand = nn.Sequential(nn.Conv2d(48, 160, 1), nn.BatchNorm2d(160), nn.ReLU())
        self.summary = nn.Conv2d(160, _GLOBAL_GROUPS * _GROUP + _LOOKS, 1)
        self.cells = nn.Sequential(
            *_unit(2 * _LEVELS * len(_LAGS), 32, dilation=1), *_unit(32, 32, dilation=2)
        )
        whole = 2 * (_LEVELS + _GLOBAL_GROUPS) * len(_LAGS)
        self.merge = nn.Conv1d(2 * 32 + whole + _LOOKS, width, 1)
        self.decoder = nn.Sequential(*(_Residual(width, dilation) for dilation in _DILATIONS))
        self.classifier = classifier(width, outputs=2)

    def features(self, frames: Tensor) -> Tensor:
        images = self.normalise(frames.flatten(0, 1))
        _, fine, _, coarse = self.backbone(images)
        pixels = shrink(images, 4).unflatten(3, (4, 4)).unflatten(2, (3, 4))
        parts = [
            pixels.permute(0, 2, 4, 1, 3, 5),
            self.texture(fine).permute(0, 2, 3, 1),
            self.content(coarse).permute(0, 2, 3, 1),
            self.summary(self.expand(coarse).mean((2, 3), keepdim=True)),
        ]
        return torch.cat([part.flatten(1) for part in parts], 1).unflatten(0, frames.shape[:2])

    def logits(self, features: Tensor) -> Tensor:
        grouped, looks = features.split([_GROUPS * _GROUP, _LOOKS], dim=2)
        behind = lag_distances(grouped.unflatten(2, (_GROUPS, _GROUP)), _LAGS)
        ahead = torch.stack([shifted(behind[..., i], lag) for i, lag in enumerate(_LAGS)], dim=-1)
        distances = torch.cat([behind, ahead], dim=-1)
        cells = distances[:, :, :-_GLOBAL_GROUPS].unflatten(2, (_LEVELS, _CELLS))
        whole = torch.cat([cells.mean(3), distances[:, :, -_GLOBAL_GROUPS:]], dim=2)
        # On a log scale "ten times its neighbours" looks the same in calm and in busy shots.
        cells = self.cells((cells + _NOISE_FLOOR).log().permute(0, 2, 4, 1, 3).flatten(1, 2))
        whole = torch.cat([(whole + _NOISE_FLOOR).log().flatten(2), looks], dim=2).transpose(1, 2)
        merged = self.merge(torch.cat([cells.mean(3), cells.amax(3), whole], dim=1))
        return self.classifier(self.decoder(merged)).transpose(1, 2)


def _unit(inputs: int, outputs: int, dilation: int) -> list[nn.Module]:
    """A convolution along time that treats all cells alike, on (B, C, T, cells)."""
    along_time = nn.Conv2d(inputs, outputs, (3, 1), padding=(dilation, 0), dilation=(dilation, 1))
    return [along_time, nn.BatchNorm2d(outputs), nn.ReLU()]


class _Residual(nn.Sequential):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__(
            nn.Conv1d(width, width, 3, padding=dilation, dilation=dilation),
            nn.BatchNorm1d(width),
            nn.ReLU(),
            nn.Conv1d(width, width, 1),
        )

    def forward(self, sequence: Tensor) -> Tensor:
        return sequence + super().forward(sequence)
