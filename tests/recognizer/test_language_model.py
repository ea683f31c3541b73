import json

import pytest
import torch

import slr
from slr.language import estimate_ngrams, tuned


def test_the_weight_is_the_one_that_validation_needs():
    ngrams = estimate_ngrams([["A"]] * 9 + [["B"]], ["A", "B"])
    leans_to_b = torch.tensor([[0, 0.05, 0.95]]).log()
    assert tuned(ngrams, [leans_to_b], [["A"]]).weight > 1
    leans_a_little = torch.tensor([[0, 0.45, 0.55]]).log()
    assert tuned(ngrams, [leans_a_little], [["B"]]).weight == 0


def test_it_is_saved_used_and_can_be_left_out(run_slr, small_corpus, tmp_path):
    folder = tmp_path / "model"
    result = run_slr("train", "sentences", small_corpus, "-o", folder, "--epochs", 2, "--lm")
    assert "Language model: weight" in result.err
    description = json.loads((folder / "model.json").read_bytes())
    (folder / "model.json").write_text(json.dumps(description | {"insertion_bonus": 50}))

    def glosses(*options):
        shown = run_slr("recognize", small_corpus.parent / "0.npy", "--model", folder, *options)
        return len(shown.out.split())

    assert glosses() > glosses("--no-lm") + 3
    (folder / description["ngrams"]).write_text("changed")
    with pytest.raises(slr.SlrError, match="damaged"):
        slr.Recognizer.load(folder)


def test_the_users_own_model_travels_with_the_recognizer(small_corpus, tmp_path):
    own = estimate_ngrams([["C", "B"]], ["A", "B", "C"])
    own.save(tmp_path / "own.arpa")
    slr.train("sentences", small_corpus, tmp_path / "model", epochs=1, lm=tmp_path / "own.arpa")
    (tmp_path / "own.arpa").unlink()
    loaded = slr.Recognizer.load(tmp_path / "model")
    assert loaded.language_model.ngrams.scores([3, 2]) == own.scores([3, 2])
    with pytest.raises(slr.SlrError, match=r"No such file.*own\.arpa"):
        slr.train("sentences", small_corpus, lm=tmp_path / "own.arpa")
