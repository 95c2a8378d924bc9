"""What a detector found in a data set's videos: by running it, or from a file."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from eventcut.corpus.job import side_by_side
from eventcut.detector import Detector
from eventcut.errors import BackendError, EventcutError
from eventcut.evaluation import files
from eventcut.evaluation.labels import Dataset, LabelledVideo, Transition
from eventcut.options import Kind, Options
from eventcut.result import Boundary, Result


@dataclass(frozen=True)
class Found:
    times: list[float] = field(default_factory=list)
    transitions: list[Transition] = field(default_factory=list)
    duration: float | None = None

    @classmethod
    def of(cls, result: Result) -> "Found":
        times = [boundary.time for boundary in result.boundaries]
        return cls(times, transitions_of(result.boundaries), result.video.duration)


def transitions_of(boundaries: list[Boundary]) -> list[Transition]:
    return [
        (b.span.start_frame - 1, b.span.end_frame) if b.span else (b.frame - 1, b.frame)
        for b in boundaries
        if b.kind != "event"
    ]


@dataclass(frozen=True)
class Predictions:
    found: dict[str, Found]
    unscored: dict[str, str]
    """Why each of the other videos has nothing."""


def predict(detector: Detector, dataset: Dataset, options: Options) -> Predictions:
    """Run the detector of the data set's kind alone."""
    wanted = dict(options) | {"kinds": dataset.kind}

    def run(video: LabelledVideo, cancel: threading.Event) -> tuple[str, Found | str]:
        if video.path is None:
            return video.name, "the video file is missing"
        try:
            return video.name, Found.of(detector.detect(video.path, cancel=cancel, **wanted))
        except BackendError:
            raise
        except EventcutError as error:
            return video.name, str(error)

    running = side_by_side(run, dataset.videos, detector.pool.capacity)
    outcomes = sorted(tqdm(running, total=len(dataset.videos), disable=None, leave=False))
    return Predictions(
        {name: outcome for name, outcome in outcomes if isinstance(outcome, Found)},
        {name: outcome for name, outcome in outcomes if isinstance(outcome, str)},
    )


def read_predictions(path: Path, dataset: Dataset) -> Predictions:
    """Read a batch's rows, or a JSON or pickle that maps names to times or to transitions.

    As in the official challenge, a video that the file leaves out counts as nothing detected.
    """
    given: dict[str, Found] = {}
    if path.suffix == ".jsonl":
        for number, line in enumerate(files.read_text(path).splitlines(), 1):
            row = files.check(
                dict[str, Any], line or "{}", f"{path}, line {number}", from_json=True
            )
            if "boundaries" in row:
                result = files.check(Result, row, f"{path}, line {number}")
                given[Path(row.get("path", "")).name] = Found.of(result)
    else:
        given = _read_mapping(path, dataset.kind)
    given = {Path(name).stem: found for name, found in given.items()} | given

    found, absent = {}, {}
    for video in dataset.videos:
        names = [video.name, Path(video.name).name, Path(video.name).stem]
        names += [video.path.name] if video.path else []
        match = next((given[name] for name in names if name in given), None)
        found[video.name] = match or Found()
        if match is None:
            absent[video.name] = "not in the predictions, so counted as nothing detected"
    return Predictions(found if len(absent) < len(found) else {}, absent)


def _read_mapping(path: Path, kind: Kind) -> dict[str, Found]:
    data = files.read_pickle(path) if path.suffix == ".pkl" else files.read_json(path)
    if kind == "events":
        times = files.check(dict[str, list[float]], data, path)
        return {name: Found(times=values) for name, values in times.items()}
    pairs = files.check(dict[str, list[files.CheckedTransition]], data, path)
    return {name: Found(transitions=sorted(values)) for name, values in pairs.items()}
