import click

from eventcut.cli.flags import detector_flags, flags, limit_flags
from eventcut.options import DetectorSettings, Limits, Options


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "-o", "--output", required=True, help="JSON Lines if it ends in .jsonl, else Parquet."
)
@click.option(
    "--ray", "ray_address", metavar="ADDRESS", help="Run on this Ray cluster, or 'local'."
)
@click.option("--retry-errors", is_flag=True, help="Run again the videos whose rows hold errors.")
@flags("options", Options, without={"format"})
@detector_flags
@limit_flags
def batch(
    inputs: tuple[str, ...],
    output: str,
    ray_address: str | None,
    retry_errors: bool,
    options: Options,
    settings: DetectorSettings,
    limits: Limits,
) -> None:
    """Detect in many videos, and write one row for each.

    An INPUT is a video, a folder, a glob, a URL such as s3://bucket/folder, or a .txt file that
    lists those. Run the same command again to resume.
    """
    from tqdm import tqdm

    from eventcut.corpus.inputs import find_videos
    from eventcut.corpus.job import Job, run_here
    from eventcut.corpus.store import open_store

    job = Job(options, settings, limits)
    videos = find_videos(inputs)
    with open_store(output, job.signature(), retry_errors=retry_errors) as store:
        todo = [video for video in videos if not store.has(video)]
        if ray_address:
            from eventcut.corpus.on_ray import run_on_ray

            rows = run_on_ray(job, todo, ray_address)
        else:
            rows = run_here(job, todo)
        done = len(videos) - len(todo)
        for row in tqdm(rows, total=len(videos), initial=done, unit=" videos", disable=None):
            store.add(row)
    click.echo(
        f"{len(videos)} videos: {len(todo)} run now, {done} before. "
        f"Rows with an error in {output}: {store.errors}.",
        err=True,
    )
