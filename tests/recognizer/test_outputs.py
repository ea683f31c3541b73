import csv
import json
import shutil

import numpy as np
import pympi
import pytest
from synthetic_video import signing, write_video

import slr
from slr.clip import Clip
from slr.files.manifest import list_clips
from slr.media.frames import open_frames

SIGNS = [
    slr.Segment("<b>", 0.5, 1.0, 0.9),
    slr.Segment("=1+1", 1.0, 1.25, 0.5),
    slr.Segment("ґ-->{\\an8}", 3661.5, 3662, 1.0),
]


def saved(path, source="clip.mp4"):
    slr.save_results({source: slr.Recognition(SIGNS)}, path)
    return path.read_text("utf-8-sig")


def test_subtitles_group_signs_and_keep_them_as_text(tmp_path):
    assert saved(tmp_path / "a.VTT") == (
        "WEBVTT\n\n00:00:00.500 --> 00:00:01.500\n&lt;b&gt; =1+1\n\n"
        "01:01:01.500 --> 01:01:02.500\nґ--&gt;{\\an8}\n\n"
    )
    subrip = saved(tmp_path / "a.srt")
    assert "<b>" not in subrip and "{\\" not in subrip and subrip.count("-->") == 2
    assert subrip.replace("\u2060", "").startswith(
        "1\n00:00:00,500 --> 00:00:01,500\n<b> =1+1\n\n2\n"
    )


def test_a_table_holds_no_formula(tmp_path):
    rows = list(csv.reader(saved(tmp_path / "a.csv").splitlines()))
    assert rows[0] == ["path", "label", "start", "end", "confidence"]
    assert rows[2] == ["clip.mp4", "'=1+1", "1.0", "1.25", "0.5"]


def test_the_command_saves_what_it_could_read(model_folder, sentence, tmp_path, run_slr):
    def recognize(*arguments):
        return run_slr("recognize", sentence.path, *arguments, "--model", model_folder)

    assert recognize(tmp_path / "no.npy", "-o", tmp_path / "a.json").code == 1
    assert json.loads((tmp_path / "a.json").read_text("utf-8"))["text"] == sentence.text
    for arguments, cause in [
        (("-o", tmp_path / "a.json"), "already exists"),
        (("-o", tmp_path / "a.doc"), "must end in .eaf"),
        (("-o", tmp_path / "no/a.srt"), "No such file"),
        (("-o", tmp_path / "a.mp4"), "only on a video"),
        ((sentence.path, "-o", tmp_path / "a.srt"), "only one file"),
    ]:
        result = recognize(*arguments)
        assert result.code == 1 and cause in result.err and not result.out
    assert recognize("-o", tmp_path / "a.json", "--overwrite").code == 0
    video = write_video(tmp_path / "in.mp4", signing(["RED"]))
    assert "is also an input" in run_slr("recognize", video, "-o", video, "--overwrite").err


def test_an_mp4_has_the_skeleton_and_captions(slr_data, tmp_path, run_slr):
    source = slr_data / "asl-fingerspelled-words/bear.mp4"
    assert run_slr("recognize", source, "-o", tmp_path / "out.mp4").out.endswith("B E A R\n")
    videos = []
    for path in (source, tmp_path / "out.mp4"):
        with open_frames(Clip(path)) as (_, frames):
            videos.append([frame.image.astype(int) for frame in frames])
    assert len(videos[0]) == len(videos[1])
    green = [(np.abs(video[20] - [0, 230, 160]).sum(axis=2) < 90).sum() for video in videos]
    assert green[1] > green[0] + 200
    assert np.abs(videos[0][20] - videos[1][20])[-55:-35, 380:470].mean() > 20


@pytest.fixture
def annotated(tmp_path):
    (tmp_path / "my videos").mkdir()
    video = write_video(tmp_path / "my videos/ÜBER 1%20.mp4", signing(["RED"]))
    saved(tmp_path / "a.eaf", video)
    return tmp_path / "a.eaf", video


def test_an_elan_file_reads_back_as_clips_wherever_it_is_moved(annotated, tmp_path):
    eaf, video = annotated
    assert pympi.Eaf(eaf).get_annotation_data_for_tier("Signs")[1] == (1000, 1250, "=1+1")
    clips = list_clips(eaf)
    assert [(c.glosses[0], c.start, c.end) for c in clips] == [
        (s.label, s.start, s.end) for s in SIGNS
    ]
    assert clips[0].path.samefile(video)
    moved = shutil.move(video, tmp_path)
    assert list_clips(eaf)[0].path.samefile(moved)
    (tmp_path / video.name).unlink()
    with pytest.raises(slr.SlrError, match="is not beside it"):
        list_clips(eaf)


def test_a_tier_is_chosen_by_name(annotated, tmp_path, write):
    document = pympi.Eaf(annotated[0])
    document.add_tier("Right hand", part="Ann")
    document.add_annotation("Right hand", 100, 400, "THANK YOU")
    document.add_annotation("Right hand", 500, 600, " ")
    document.media_descriptors[0]["TIME_ORIGIN"] = "200"
    document.to_file(tmp_path / "b.eaf")
    with pytest.raises(slr.SlrError, match=r"name one of its tiers.*Signs, Right hand"):
        list_clips(tmp_path / "b.eaf")
    (clip,) = list_clips(tmp_path / "b.eaf#right HAND", "words")
    assert (clip.glosses, clip.signer, clip.start, clip.end) == (("THANK YOU",), "Ann", 0.3, 0.6)
    rows = "path,label,split\nb.eaf,Right hand,test\na.eaf,Signs,train\n"
    assert [c.split for c in list_clips(write("all.csv", rows))] == ["test"] + ["train"] * 3


def test_the_parts_of_an_annotation_with_no_times_of_their_own_are_one_sentence(slr_data, tmp_path):
    shutil.copy(slr_data / "format-samples/elan/example.eaf", tmp_path)
    (tmp_path / "video_01.mp4").touch()
    document = pympi.Eaf(tmp_path / "example.eaf")
    start, end, _ = min(document.get_annotation_data_for_tier("words"))
    document.add_tier("parts", parent="words")
    for gloss in ("YOU", "EAT"):
        document.add_ref_annotation("parts", "words", (start + end) // 2, gloss)
    document.to_file(tmp_path / "b.eaf")
    (clip,) = list_clips(tmp_path / "b.eaf#parts")
    assert (clip.glosses, clip.end, clip.path.name) == (("YOU", "EAT"), end / 1000, "video_01.mp4")


@pytest.mark.parametrize(
    "text", ["", "<a>", "<a/>", '<!DOCTYPE a [<!ENTITY x SYSTEM "b">]><a>&x;</a>']
)
def test_a_broken_elan_file_is_named(write, text):
    with pytest.raises(slr.SlrError, match=r"a\.eaf: not a complete ELAN file"):
        list_clips(write("a.eaf", text))


def test_a_model_learns_from_a_tier_and_its_video(tmp_path):
    names = ["RED", "GREEN", "BLUE"] * 8
    video = write_video(tmp_path / "long.mp4", signing(names))
    signs = [slr.Segment(name, 0.8 * at, 0.8 * at + 0.8, 1) for at, name in enumerate(names)]
    slr.save_results({video: slr.Recognition(signs)}, tmp_path / "a.eaf")
    sizes = {"side": 32, "rate": 10, "frames": 4, "channels": (8, 8), "hidden_size": 16}
    model = slr.train("words", tmp_path / "a.eaf", model="rsign", epochs=24, settings=sizes)
    assert model.evaluate(tmp_path / "a.eaf")["accuracy"] > 0.9
