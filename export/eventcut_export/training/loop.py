"""The one training loop: mixed precision, several processes, and checkpoints that resume."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F
from tqdm import tqdm

from eventcut.errors import ModelError, OptionError

Batch = tuple[Tensor, Tensor]
"""Inputs, and targets (B, T, K). A negative target marks padding, which is left out of the loss."""

_SAVE_EVERY_SECONDS = float(os.environ.get("EVENTCUT_CHECKPOINT_SECONDS", 60))


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    optimiser: Literal["sgd", "adamw"] = "adamw"
    weight_decay: float = 1e-4
    drops: tuple[int, ...] | None = None
    """The steps at which the rate falls tenfold. None: a short warm-up, then a cosine."""
    loss: Literal["bce", "mse"] = "bce"

    def rate_at(self, step: int) -> float:
        if self.drops is not None:
            return self.learning_rate * 0.1 ** sum(step >= drop for drop in self.drops)
        warm = min(1.0, (step + 1) / (0.05 * self.steps))
        return self.learning_rate * warm * (1 + math.cos(math.pi * step / self.steps)) / 2


def join_processes() -> tuple[int, int]:
    """Return this process's rank and the number of processes that `torchrun` started."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return 0, 1
    if not distributed.is_initialized():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    return distributed.get_rank(), distributed.get_world_size()


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def soft_loss(logits: Tensor, targets: Tensor, kind: str = "bce") -> Tensor:
    logits, known = logits.float(), targets >= 0
    if kind == "mse":
        losses = (logits.sigmoid() - targets) ** 2
    else:
        losses = F.binary_cross_entropy_with_logits(logits, targets.clamp(min=0), reduction="none")
    return (losses * known).sum() / known.sum()


def fit(
    network: nn.Module,
    batches: Callable[[int], Iterator[Batch]],
    schedule: Schedule,
    checkpoint: Path | None = None,
    label: str = "training",
) -> list[float]:
    """Train in place on `batches(first step)`, and return each step's loss.

    If `checkpoint` exists, training goes on from it. The network ends on the CPU, in eval mode.
    """
    rank, processes = join_processes()
    device = best_device()
    on_gpu = device.type == "cuda"
    network.to(device).train()
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser: torch.optim.Optimizer
    if schedule.optimiser == "sgd":
        optimiser = torch.optim.SGD(trained, momentum=0.9, weight_decay=schedule.weight_decay)
    else:
        optimiser = torch.optim.AdamW(trained, weight_decay=schedule.weight_decay, fused=True)
    scaler = torch.amp.GradScaler(enabled=on_gpu)
    stateful: dict[str, Any] = {"network": network, "optimiser": optimiser, "scaler": scaler}
    losses = _resume(checkpoint, stateful, schedule) if checkpoint and checkpoint.exists() else []
    model = _across_processes(network, on_gpu) if processes > 1 else network

    saved = time.monotonic()
    steps = range(len(losses), schedule.steps)
    bar = tqdm(steps, label, schedule.steps, initial=steps.start, disable=rank > 0, mininterval=1)
    for step, (inputs, targets) in zip(bar, batches(steps.start), strict=False):
        for group in optimiser.param_groups:
            group["lr"] = schedule.rate_at(step)
        with torch.autocast(device.type, torch.float16, enabled=on_gpu):
            logits = model(inputs.to(device, non_blocking=True))
        loss = soft_loss(logits, targets.to(device, non_blocking=True), schedule.loss)
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise ModelError(f"Training diverged at step {step}. Lower the learning rate.")
        bar.set_postfix(loss=f"{sum(losses[-50:]) / len(losses[-50:]):.4f}", refresh=False)
        due = time.monotonic() - saved >= _SAVE_EVERY_SECONDS or step + 1 == schedule.steps
        if checkpoint and rank == 0 and due:
            state = {name: part.state_dict() for name, part in stateful.items()}
            partial = checkpoint.with_suffix(".partial")
            torch.save({**state, "losses": losses, "schedule": asdict(schedule)}, partial)
            partial.replace(checkpoint)
            saved = time.monotonic()
    network.cpu().eval()
    return losses


def settle_norms(network: nn.Module, batches: Iterable[Batch]) -> None:
    """Measure the batch norms' statistics afresh. After a short run their averages lag."""
    network.to(device := best_device()).train()
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and module.training:
            module.momentum = None  # A plain mean, which the first batch restarts.
            module.get_buffer("num_batches_tracked").zero_()
    with torch.no_grad():
        for inputs, _ in batches:
            network(inputs.to(device))
    network.cpu().eval()


def _resume(checkpoint: Path, stateful: dict[str, Any], schedule: Schedule) -> list[float]:
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    if state["schedule"] != asdict(schedule):
        raise OptionError(
            f"{checkpoint} is from a run with other settings or data. Repeat that run's command "
            "to resume it, or choose another output folder."
        )
    for name, part in stateful.items():
        if state[name]:  # The scaler of a run on the CPU has no state.
            part.load_state_dict(state[name])
    return list(state["losses"])


def _across_processes(network: nn.Module, on_gpu: bool) -> nn.Module:
    if on_gpu:  # The backbone's norms are frozen, and only CUDA can synchronise the others.
        for name, child in network.named_children():
            if name != "backbone":
                setattr(network, name, nn.SyncBatchNorm.convert_sync_batchnorm(child))
    return nn.parallel.DistributedDataParallel(network)
