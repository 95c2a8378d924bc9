"""Each format is read back by something other than the code that wrote it."""

import csv
import json
import subprocess
from itertools import pairwise
from xml.etree import ElementTree

import av
import numpy as np
import opentimelineio as otio
import pytest
from PIL import Image, ImageFilter

from eventcut.outputs import render
from tests.awkward import ODD_NAME
from tests.clips import shots, write_video


@pytest.fixture(scope="module")
def results(detector, cases):
    names = ("base.mp4", "ntsc.mp4", "dropframe.mov", "vfr.mp4", "late.mkv", "corrupt.mp4")
    return {name: detector.detect(cases / name, kinds="shots") for name in names}


def edl_events(text):
    return [line.split()[-4:] for line in text.splitlines() if line[:3].isdigit()]


@pytest.mark.parametrize(
    ("name", "mode", "source", "record"),
    [
        ("ntsc.mp4", "NON-DROP FRAME", "00:10:00:00", "00:10:00:00"),
        ("dropframe.mov", "DROP FRAME", "01:01:00;02", "00:01:00;02"),
        ("late.mkv", "NON-DROP FRAME", "00:00:02:00", "00:00:02:00"),
        ("corrupt.mp4", "NON-DROP FRAME", "00:00:02:00", "00:00:02:00"),
    ],
)
def test_edl_timecode(results, name, mode, source, record):
    text = render(results[name], "edl", name)
    first, second = edl_events(text)
    assert text.splitlines()[1] == f"FCM: {mode}"
    assert (first[1], first[3]) == (second[0], second[2]) == (source, record)


def test_non_drop_timecode_at_ntsc_rates(results):
    result = results["dropframe.mov"].model_copy(deep=True)
    result.video.timecode = "01:00:00:00"
    assert edl_events(render(result, "edl"))[1][0] == "01:01:00:00"
    start = ElementTree.fromstring(render(result, "fcp7")).find(".//file/timecode")
    assert [start.findtext(tag) for tag in ("string", "displayformat")] == ["01:00:00:00", "NDF"]


@pytest.mark.parametrize(
    ("format", "adapter"), [("otio", "otio_json"), ("edl", "cmx_3600"), ("fcp7", "fcp_xml")]
)
@pytest.mark.parametrize(
    ("name", "start", "lengths"),
    [
        ("base.mp4", 0, [50, 50]),
        ("ntsc.mp4", 0, [14400, 48]),
        ("dropframe.mov", 107892, [1800, 60]),
    ],
)
def test_timelines_read_back(results, format, adapter, name, start, lengths):
    options = {"rate": results[name].video.fps} if format == "edl" else {}
    timeline = otio.adapters.read_from_string(
        render(results[name], format, f"/a b/{name}"), adapter, **options
    )
    clips = list(timeline.find_clips())
    assert [round(clip.duration().value) for clip in clips] == lengths
    assert [round(clip.source_range.start_time.value) for clip in clips] == [
        start,
        start + lengths[0],
    ]
    assert clips[0].media_reference.target_url == f"file:///a%20b/{name}"


@pytest.mark.parametrize("rate", ["25/2", 15, 7, 120])
def test_rates_without_timecode_keep_their_times(detector, tmp_path, rate):
    result = detector.detect(write_video(tmp_path / "a.mp4", shots(60, 60), rate), kinds="shots")
    timeline = otio.adapters.read_from_string(render(result, "fcp7"), "fcp_xml")
    assert timeline.find_clips()[0].duration().to_seconds() == pytest.approx(
        result.boundaries[0].time, abs=0.021
    )
    assert len(edl_events(render(result, "edl"))) == 2


def test_variable_rate_is_placed_by_time(results):
    clips = otio.adapters.read_from_string(render(results["vfr.mp4"], "otio")).find_clips()
    assert clips[0].duration().to_seconds() == pytest.approx(2, abs=0.04)


def test_csv(results):
    rows = list(csv.DictReader(render(results["base.mp4"], "csv").splitlines()))
    assert [(row["start"], row["end_frame"], row["kind"]) for row in rows] == [
        ("0.0", "50", ""),
        ("2.0", "100", "cut"),
    ]


@pytest.mark.parametrize(("format", "section"), [("vtt", "packets"), ("ffmetadata", "chapters")])
def test_ffmpeg_reads_the_chapters(results, tmp_path, format, section):
    (path := tmp_path / "chapters").write_text(render(results["ntsc.mp4"], format))
    probe = subprocess.check_output(
        ["ffprobe", "-v", "error", f"-show_{section}", "-of", "json", path]
    )
    entries = json.loads(probe)[section]
    assert [float(entry.get("pts_time") or entry["start_time"]) for entry in entries] == [0, 600.6]


def test_the_keyframe_is_the_sharp_one(detector, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(18, 32, 3), dtype=np.uint8)
    sharp = Image.fromarray(pixels).resize((160, 90), Image.NEAREST)
    frames = [
        np.asarray(sharp.filter(ImageFilter.GaussianBlur(abs(n - 15) / 12))) for n in range(60)
    ]
    (segment,) = detector.detect(
        write_video(tmp_path / "a.mp4", frames), kinds="shots", strongest=0
    ).segments
    assert segment.keyframe == pytest.approx(15 / 25, abs=0.25)


def read_frames(path):
    with av.open(str(path.absolute())) as container:
        return np.array(
            [frame.to_ndarray(format="gray") for frame in container.decode(video=0)], int
        )


@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        ("round.mp4", [50, 60]),
        ("vfr.mp4", [10, 50]),
        ("offset.ts", [50, 50]),
        ("twice.ts", [50] * 4),
        ("editlist.mp4", [37, 50]),
        ("late.mkv", [50, 50]),
        ("bframes.avi", [50, 50]),
        ("raw.h264", [50, 50]),
        ("open_gop.mp4", [50, 50]),
        (ODD_NAME, [50, 50]),
    ],
)
def test_split_is_frame_exact(cli, cases, tmp_path, name, lengths):
    cli("split", cases / name, "--kinds", "shots", "-o", tmp_path)
    clips = [read_frames(path) for path in sorted(tmp_path.iterdir())]
    assert list(map(len, clips)) == lengths
    # A frame from across the cut would be a great jump within a clip.
    assert all(np.abs(np.diff(clip, axis=0)).mean(axis=(1, 2)).max() < 25 for clip in clips)
    assert all(np.abs(old[-1] - new[0]).mean() > 25 for old, new in pairwise(clips))


def test_split_keeps_the_sound_and_overwrites_nothing(cli, cases, tmp_path):
    arguments = ("split", cases / "sound.mp4", "--kinds", "shots", "-o", tmp_path)
    cli(*arguments)
    for path in tmp_path.iterdir():
        with av.open(path) as container:
            spans = [
                (s.start_time * s.time_base, s.duration * s.time_base) for s in container.streams
            ]
        assert np.array(spans, float) == pytest.approx(np.array([[0, 2], [0, 2]]), abs=0.05)
    (tmp_path / "sound-002.mp4").write_text("mine")
    assert "--overwrite" in cli(*arguments, status=1).stderr
    assert (tmp_path / "sound-002.mp4").read_text() == "mine"


def test_split_can_leave_out_a_dissolve(cli, detector, cases, tmp_path):
    span = detector.detect(cases / "dissolve.mp4", kinds="shots").boundaries[0].span
    cli("split", cases / "dissolve.mp4", "--kinds", "shots", "--drop-transitions", "-o", tmp_path)
    assert [len(read_frames(p)) for p in sorted(tmp_path.iterdir())] == [
        span.start_frame,
        125 - span.end_frame,
    ]


def test_split_says_how_to_get_ffmpeg(cli, clip, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "apt install ffmpeg" in cli("split", clip, status=1).stderr
