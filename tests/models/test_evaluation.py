"""The official metrics, each data set's layout, and `eventcut evaluate`."""

import json
import pickle
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from eventcut.errors import LabelError
from eventcut.evaluation import metrics
from eventcut.evaluation.datasets import read_dataset
from eventcut.evaluation.labels import LabelledVideo

GOLDEN = Path(__file__).parents[1] / "golden"


def test_event_scores_equal_the_official_scorers():
    golden = json.loads((GOLDEN / "f1_cases.json").read_text())
    for case in golden["cases"]:
        marked = [
            (
                LabelledVideo(
                    name, None, v["substages_timestamps"], v["video_duration"], v["f1_consis_avg"]
                ),
                case["predicted_seconds"].get(name, []),
            )
            for name, v in case["ground_truth"].items()
        ]
        counts = [metrics.event_counts(marked, distance) for distance in golden["thresholds"]]
        for name in ("precision", "recall", "f1", "detections"):
            assert [getattr(c, name) for c in counts] == pytest.approx(case["seconds"][name]), case[
                "name"
            ]


def test_shot_scores_equal_transnets():
    def between(shots):
        return [(old[1], new[0]) for old, new in pairwise(shots)]

    for case in json.loads((GOLDEN / "shot_f1_cases.json").read_text())["cases"]:
        truths, found = between(case["true_shots"]), between(case["predicted_shots"])
        for tolerance, expected in case["by_tolerance"].items():
            hits = len(metrics.match_transitions(truths, found, int(tolerance)))
            assert (hits, len(found) - hits, len(truths) - hits) == tuple(
                map(expected.get, ("tp", "fp", "fn"))
            )
            assert metrics.Counts(hits, len(truths), len(found)).f1 == pytest.approx(expected["f1"])


def test_a_blind_guess_has_no_skill():
    random = np.random.default_rng(0)
    videos = [
        LabelledVideo("", None, [sorted(random.uniform(0, d, 4))], d)
        for d in random.uniform(5, 10, 30)
    ]

    def skill(guess):
        marked = [(video, guess(video)) for video in videos]
        return metrics.skill(metrics.event_counts(marked, 0.05).f1, metrics.chance(marked))

    assert skill(lambda video: [video.duration * n / 10 for n in range(1, 10)]) == pytest.approx(0)
    assert skill(lambda video: video.raters[0]) == 1


def write(folder, name, contents):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


GEBD = {
    "video_duration": 4.0,
    "substages_timestamps": [[np.float64(2.0)]],
    "f1_consis_avg": np.float64(1),
}
GAME = {"annotations": [{"gameTime": "1 - 00:02", "position": "2000", "change_type": "abrupt"}]}


@pytest.mark.parametrize(
    ("name", "contents", "layout", "video"),
    [
        ("labels.json", '{"a.mp4": {"duration": 4, "raters": [[2.0], [1.0]]}}', None, "a.mp4"),
        ("mine.json", '\ufeff{"a": [2.0]}', None, "deep/a.mp4"),
        ("mine.csv", '\ufeffVideo, Time\r\n\r\n"a.mp4",2.0,\r\n', None, "a.mp4"),
        ("mine.csv", "video,last_frame,first_frame\na.mp4,49,50\n", None, "a.mp4"),
        ("mine.csv", "video;time\na.mp4;2.0\n", None, "a.mp4"),
        ("mine.csv", "video\ttime\na.mp4\t2.0\n", None, "a.mp4"),
        ("k400.pkl", pickle.dumps({"abc": GEBD}), None, "dance/abc_000010_000020.mp4"),
        ("tapos.pkl", pickle.dumps({"x_s1_7_4": GEBD}, protocol=2), "tapos", "x_s1_7_4.mp4"),
        (
            "test.json",
            '{"a.mp4": {"transitions": [[49, 50]], "frame_num": 100.0}}',
            "clipshots",
            "a.mp4",
        ),
        ("bbc_01.txt", "0\t48\n49\t98\n", "bbc", "bbc_01.mp4"),
        ("1_gt.txt", "0\t49\n50\t99\n", "rai", "1.mp4"),
        ("Labels-cameras.json", json.dumps(GAME), None, "1_224p.mkv"),
    ],
)
def test_every_layout_is_evaluated(cli, clip, tmp_path, name, contents, layout, video):
    write(tmp_path, video, clip.read_bytes())
    options = ["--layout", layout] if layout else []
    figures = json.loads(
        cli("evaluate", write(tmp_path, name, contents), *options, "--format", "json").stdout
    )
    assert figures["scored"] == 1
    assert figures["f1"][0] == 1 if figures["kind"] == "events" else figures["cuts_exact"] == 1


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.json", '{"a": [1,\n2,,]}', "line 2"),
        ("a.json", '{"a": {"raters": [[1, "x"]]}}', "a > raters > 0 > 1"),
        ("a.json", '{"a": [NaN]}', "finite"),
        ("a.json", '{"a": [1], "a": [2]}', "two entries for 'a'"),
        ("a.json", '{"a": {"transitions": [[9, 3]]}}', "a > transitions > 0"),
        ("a.csv", "video,time\na,1\na,soon\n", "line 3"),
        ("a.csv", "video,time\na,1,5\n", "line 2"),
        ("a.csv", "film,when\na,1\n", "video,time"),
        ("a.csv", "video,time\né,1".encode("utf-16"), "UTF-8"),
        ("a.pkl", pickle.dumps({"a": {"video_duration": 1}}), "a > substages_timestamps"),
        ("a.pkl", pickle.dumps(Path()), "pathlib"),
        ("a.txt", "0 5", "--layout"),
    ],
)
def test_malformed_labels_say_where(tmp_path, name, contents, message):
    with pytest.raises(LabelError, match=message):
        read_dataset(write(tmp_path, name, contents))


def test_missing_and_broken_videos_are_reported(cli, clip, tmp_path):
    shutil.copy(clip, tmp_path / "a.mp4")
    write(tmp_path, "b.mp4", "text")
    write(tmp_path, "labels.json", '{"a.mp4": [2], "b.mp4": [2], "c.mp4": [2]}')
    table = cli("evaluate", tmp_path).stdout
    assert "1 of 3 videos scored" in table and "F1@0.05 1.000" in table
    assert (
        "b.mp4: This file is not a video" in table and "c.mp4: the video file is missing" in table
    )


def test_predictions_are_scored_without_videos(cli, tmp_path):
    entry = {"duration": 10, "raters": [[2, 6]]}
    labels = write(tmp_path, "labels.json", json.dumps({"a.mp4": entry, "b.mp4": entry}))
    guesses = write(tmp_path, "guesses.json", '{"a": [2.1, 9]}')
    figures = json.loads(
        cli("evaluate", labels, "--predictions", guesses, "--format", "json").stdout
    )
    assert (figures["precision"][0], figures["recall"][0], list(figures["unscored"])) == (
        0.5,
        0.25,
        ["b.mp4"],
    )


def test_the_benchmarks_own_files(shared_data):
    for name, layout, kind, count in (
        ("k400_mr345_minval_min_change_duration0.3.pkl", "kinetics", "events", 2000),
        ("tapos_gt_val.pkl", "tapos", "events", 1755),
        ("bbc_shots_sample.txt", "bbc", "shots", 1),
        ("rai_shots_sample.txt", "rai", "shots", 1),
        ("soccernet_v2_Labels-replays_sample.json", "soccernet", "shots", 1),
    ):
        dataset = read_dataset(shared_data / "annotations" / name, layout=layout)
        assert (dataset.kind, len(dataset.videos)) == (kind, count)
    clipshots = read_dataset(shared_data / "annotations/clipshots_test_sample.json")
    assert clipshots.videos[0].transitions[0] == (2302, 2321)
