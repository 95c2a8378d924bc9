import functools
from pathlib import Path

import click

from eventcut.cli.flags import detector_flags, flags, limit_flags, open_detector
from eventcut.cli.progress import detect_with_progress
from eventcut.errors import OptionError
from eventcut.options import DetectorSettings, Limits, Options

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("video", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=_FILE, help="Write to this file; its suffix sets the format.")
@flags("options", Options, format="table")
@click.option("--keyframes", type=Path, metavar="FOLDER", help="Save each segment's keyframe here.")
@click.option("--contact-sheet", type=_FILE, help="Save all the keyframes as one image.")
@click.option("--plot", type=_FILE, help="Save a plot of the scores.")
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
@detector_flags
@limit_flags
def detect(
    video: Path,
    output: Path | None,
    options: Options,
    keyframes: Path | None,
    contact_sheet: Path | None,
    plot: Path | None,
    overwrite: bool,
    settings: DetectorSettings,
    limits: Limits,
) -> None:
    """Print the boundaries in VIDEO."""
    with open_detector(options.model, settings, limits) as detector:
        from eventcut.outputs import FILE_TYPES, render
        from eventcut.outputs.files import claim, numbered
        from eventcut.video.source import local_path

        for image in filter(None, (contact_sheet, plot)):
            if image.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
                raise OptionError(f"Give {image} the suffix .png, .jpg or .webp.")
        claim(filter(None, (output, contact_sheet, plot)), video, overwrite=overwrite)
        format = options.format
        source = click.get_current_context().get_parameter_source("format")
        if output and source is click.core.ParameterSource.DEFAULT:
            suffixes = {kind.suffix: name for name, kind in FILE_TYPES.items()}
            format = suffixes.get(output.suffix.lower(), format)

        with local_path(video) as path:
            wanted = options.model_copy(update={"scores": options.scores or bool(plot)})
            result = detect_with_progress(detector, path, wanted)
            shown = result if options.scores else result.model_copy(update={"scores": None})
            text = render(shown, format, str(video.absolute()))
            if output:
                output.write_text(text, "utf-8")
            else:
                click.echo(text, nl=False)

            if keyframes or contact_sheet or plot:
                from eventcut.outputs import images

                grab = functools.partial(detector.pictures, path)
                if keyframes:
                    paths = numbered(keyframes, video, len(result.segments), ".jpg")
                    claim(paths, video, overwrite=overwrite)
                    images.save_keyframes(result, grab, paths)
                if contact_sheet:
                    images.contact_sheet(result, grab).save(contact_sheet)
                if plot:
                    images.save_plot(result, plot)
