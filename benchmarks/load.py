"""Many clients, bad uploads and killed decoders, on loopback. Exits 1 if any answer is wrong."""

import argparse
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from benchmarks.common import Report, Row, tree_megabytes
from benchmarks.serving import Server, serve
from tests.clips import shots, write_video

STAGES = 4


def make_uploads(folder: Path) -> tuple[list[Path], list[Path]]:
    good = [write_video(folder / f"{n}.mp4", shots(15 + 5 * n, 25)) for n in range(8)]
    whole = good[0].read_bytes()
    contents = {"empty": b"", "text": b"no video" * 999, "half": whole[: len(whole) // 2]}
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    return good, [folder / name for name in contents]


def essence(response: httpx.Response) -> tuple[int, object]:
    return response.status_code, {
        key: value for key, value in response.json().items() if key != "run"
    }


def kill_decoders(server: Server, stop: threading.Event, every_seconds: float) -> int:
    chooser, killed = random.Random(0), 0
    while not stop.wait(every_seconds):
        with suppress(psutil.Error, IndexError):
            chooser.choice(server.decoders()).kill()
            killed += 1
    return killed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--kill-every-seconds", type=float, default=2)
    parser.add_argument("--max-seconds", type=float, default=600)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    report, chooser, stop = Report(arguments.json), random.Random(0), threading.Event()
    deadline = time.monotonic() + arguments.max_seconds

    with (
        tempfile.TemporaryDirectory() as scratch,
        serve() as server,
        ThreadPoolExecutor(arguments.clients + 1) as pool,
    ):
        good, bad = make_uploads(Path(scratch))
        alone = {video: essence(server.post(video)) for video in good + bad}

        def send(video: Path) -> str:
            if time.monotonic() > deadline:
                return "not sent"
            response = server.post(video)
            if essence(response) == alone[video]:
                return f"{response.status_code}, as alone"
            return "500, decoder killed" if "decoder crashed" in response.text else "wrong"

        killer = pool.submit(kill_decoders, server, stop, arguments.kill_every_seconds)
        process, outcomes, size = (
            psutil.Process(server.process.pid),
            Counter[str](),
            arguments.requests // STAGES,
        )
        rows: list[Row] = []
        try:
            for _ in range(STAGES):
                uploads = [
                    chooser.choice(bad if chooser.random() < 0.1 else good) for _ in range(size)
                ]
                outcomes.update(pool.map(send, uploads))
                rows.append(
                    {
                        "requests": outcomes.total(),
                        "server MB": round(process.memory_info().rss / 1e6),
                        "with decoders MB": round(tree_megabytes(process)),
                        "descriptors": process.num_fds(),
                        "uploads left": len(server.uploads()),
                    }
                )
        finally:
            stop.set()
        report.table("Resources", rows)
        report.table("Outcomes", [{"decoders killed": killer.result(), "wrong": 0, **outcomes}])
    sys.exit(outcomes["wrong"] > 0)


if __name__ == "__main__":
    main()
