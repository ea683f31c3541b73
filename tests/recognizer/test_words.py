"""Word recognizers, their figures and cross-validation."""

import json

import numpy as np
import pytest
import torch
from synthetic import generate_sentence

import slr
from slr.classification import Answer, fit_temperature, summarise_answers
from slr.clip import BODY_POINTS, Clip, Recording
from slr.features.signs import SignFeatures
from slr.media.landmarks import read_recording
from slr.training.crossvalidation import _folds

WORDS = ("THANK YOU", "$x^$", "007")


@pytest.fixture(scope="module")
def signs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    rows = ["path,label,signer"]
    for index in range(54):
        np.save(folder / f"{index}.npy", generate_sentence([WORDS[index % 3]], index))
        rows.append(f"{index}.npy,{WORDS[index % 3]},signer{index // 18}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder / "manifest.csv"


@pytest.fixture(scope="module")
def word_model(signs):
    slr.train("words", signs, signs.parent / "model", epochs=45, device="cpu")
    return signs.parent / "model"


def test_a_word_is_read_with_its_time_and_alternatives(word_model, save):
    recognizer, hands = slr.Recognizer.load(word_model), generate_sentence(["THANK YOU"], 99)
    result = recognizer.recognize(save(np.concatenate([hands[:30] * np.nan, hands])))
    (segment,) = result.segments
    assert (segment.label, segment.start) == ("THANK YOU", pytest.approx(1, abs=0.1))
    assert segment.confidence + sum(share for _, share in result.alternatives) == pytest.approx(
        1, abs=1e-3
    )
    mirrored = recognizer.recognize(save(hands * [-1, 1])).segments[0]
    assert mirrored.confidence == pytest.approx(segment.confidence, abs=1e-3)
    assert recognizer.temperature != 1


def test_eval_reports_accuracy_and_draws_labels_as_text(run_slr, word_model, signs, tmp_path):
    picture = tmp_path / "matrix.svg"
    report = json.loads(run_slr("eval", word_model, signs, "--json", "--confusion", picture).out)
    assert (report["count"], report["accuracy"], report["f1"]) == (54, 1, 1)
    assert report["signers"]["signer0"]["seen_in_training"] is True
    assert "$x^$" in picture.read_text()
    assert "Accuracy 100.00%" in run_slr("eval", word_model, signs).out
    assert "must end in" in run_slr("eval", word_model, signs, "--confusion", "a.txt").err


def test_crossval_leaves_out_each_signer(run_slr, signs):
    report = json.loads(run_slr("crossval", "words", signs, "--epochs", 30, "--json").out)
    assert [fold["count"] for fold in report["folds"]] == [18] * 3
    assert report["accuracy"] > 0.8
    assert [own["seen_in_training"] for own in report["signers"].values()] == [False] * 3


def test_folds_share_out_labels_and_keep_a_files_parts_together(tmp_path):
    clips = [Clip(tmp_path / str(i // 2), ("AB"[i // 8],), start=i) for i in range(16)]
    folds = _folds(clips, 4, seed=0)
    assert set.union(*folds) == set(clips)
    for fold in folds:
        assert sorted(clip.glosses[0] for clip in fold) == list("AABB")
        assert len({clip.path for clip in fold}) == 2
    with pytest.raises(slr.SlrError, match="or give --folds"):
        _folds(clips, None, seed=0)


def test_figures_and_confusions():
    pairs = ["GH", "GH", "HG", "HH", "RU", "RU", "RR", "UU"]
    answers = [Answer(truth, [found, "G"], 0.5, "ann") for truth, found in pairs]
    report = summarise_answers([*answers, Answer("U", [], 0, "bo")])
    assert (report["accuracy"], report["top5"]) == pytest.approx((3 / 9, 5 / 9))
    assert report["recall"] == pytest.approx((0 + 1 / 2 + 1 / 3 + 1 / 2) / 4)
    assert report["precision"] == pytest.approx((0 + 1 / 3 + 1 + 1 / 3) / 4)
    assert report["calibration_error"] == pytest.approx(1 / 9)
    assert report["mutual_confusions"] == [{"labels": ["G", "H"], "count": 3}]
    assert report["one_way_confusions"] == [{"label": "R", "read_as": "U", "count": 2}]
    assert report["signers"]["bo"]["accuracy"] == 0


def test_the_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    logits = 2 * torch.randn(4000, 5)
    truths = torch.multinomial(logits.softmax(-1), 1)[:, 0]
    assert fit_temperature(3 * logits, truths) == pytest.approx(3, rel=0.15)


def test_with_no_body_the_image_gives_a_sign_its_height(save):
    def inputs(hands):
        features = SignFeatures()
        return features.batch([features.prepare(read_recording(Clip(save(hands))))])[0]

    hands = generate_sentence(["I"], 0)
    hands = hands - np.nanmedian(hands[..., 1])
    assert not torch.allclose(inputs(hands + 0.3), inputs(hands + 0.7), atol=0.1)
    # Pixels of an unknown image say nothing about it.
    torch.testing.assert_close(
        inputs(hands * 500 + 150), inputs(hands * 500 + 350), atol=1e-3, rtol=0
    )


def test_a_hand_that_rests_in_view_is_ignored():
    hands = generate_sentence(["I"], 0)[12:28]
    hands = np.stack([hands[np.isfinite(hands).all(axis=(1, 2, 3))][0, 0]] * 30)
    hands = hands - hands.mean(axis=(0, 1))
    body = np.full((30, len(BODY_POINTS), 2), np.nan)
    body[:, :3] = [[0, -0.2], [0.12, 0], [-0.12, 0]]
    alone, beside = (
        SignFeatures().batch(
            [SignFeatures().prepare(Recording(np.stack([hands, other], 1), 30, None, body))]
        )[0]
        for other in (hands * np.nan, hands + np.array([0.2, 0.3]))
    )
    assert beside.any(dim=-1).sum() and (beside[..., :42].any(dim=-1).sum(dim=2) == 1).all()
    torch.testing.assert_close(
        beside[..., -5:].sum(2).abs(), alone[..., -5:].sum(2).abs(), atol=1e-4, rtol=0
    )


def test_the_choice_of_landmarks_is_saved(small_corpus, tmp_path):
    assert slr.train("words", small_corpus, epochs=1).features.parts.name == "TORSO"
    slr.train("words", small_corpus, tmp_path / "model", epochs=1, settings={"holistic": "true"})
    assert slr.Recognizer.load(tmp_path / "model").features.parts.name == "BODY"
