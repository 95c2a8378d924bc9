"""Running a detection in a terminal."""

import sys
from typing import TYPE_CHECKING

import click

from eventcut.options import Options

if TYPE_CHECKING:
    from eventcut.detector import Detector
    from eventcut.result import Result


def detect_with_progress(detector: "Detector", video: str, options: Options) -> "Result":
    """Show a bar if the video takes more than a moment, and print any warnings."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        from eventcut.result import Result

        with tqdm(unit=" frames", delay=0.5, leave=False) as bar:
            for report in detector.stream(video, **dict(options)):
                if isinstance(report, Result):
                    result = report
                else:
                    bar.total = report.total_frames
                    bar.update(report.frames - bar.n)
    else:
        result = detector.detect(video, **dict(options))
    for warning in result.warnings:
        click.echo(f"Warning: {warning}", err=True)
    return result
