import math
from pathlib import Path

import numpy as np
import pytest
import torch
from synthetic import generate_sentence

import slr
from slr.clip import Clip
from slr.dataset import Example, hold_out
from slr.training import fitting
from slr_ext import VARIANTS


def train(data, output=None, epochs=1, **options):
    return slr.train("sentences", data, output, epochs=epochs, device="cpu", **options)


def weights(recognizer):
    return torch.cat([weight.flatten() for weight in recognizer.network.state_dict().values()])


def add_splits(manifest, splits, extra=""):
    header, *rows = manifest.read_text().splitlines()
    rows = [f"{row},{splits[i % len(splits)]}\n" for i, row in enumerate(rows)]
    manifest.write_text(f"{header},split\n{''.join(rows)}{extra}")


def test_a_seed_repeats_training_and_spares_the_callers_random_state(small_corpus):
    state = torch.get_rng_state()
    first, again, other = (weights(train(small_corpus, epochs=2, seed=s)) for s in (3, 3, 4))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_test_rows_are_never_read(small_corpus):
    add_splits(small_corpus, ["train"], extra="missing.npy,SECRET,stranger,test\n")
    recognizer = train(small_corpus)
    assert recognizer.labels == ["A", "B", "C"]
    assert "stranger" not in recognizer.signers


def test_a_clip_in_both_train_and_test_is_refused(small_corpus):
    add_splits(small_corpus, ["train"], extra="../small/3.npy,A,x,test\n")
    with pytest.raises(slr.SlrError, match=r"3\.npy: is in the test split and also"):
        train(small_corpus)


def test_the_best_epoch_is_kept(small_corpus, monkeypatch):
    add_splits(small_corpus, ["train", "train", "val"])
    seen, rates = [], iter([0.5, 0.1, 0.3])

    def validate(recognizer, examples):
        seen.append(weights(recognizer))
        return fitting.Result(next(rates), 0)

    monkeypatch.setattr(fitting, "_validate", validate)
    recognizer = train(small_corpus, epochs=3)
    assert recognizer.history["best_epoch"] == 2
    assert [torch.equal(weights(recognizer), w) for w in seen] == [False, True, False]


def test_validation_takes_whole_signers_where_it_can():
    def split(signers):
        examples = [Example(Clip(Path(), ("A",), signer), torch.zeros(1)) for signer in signers]
        return [[e.clip.signer for e in part] for part in hold_out(examples, seed=0)]

    training, validation = split("abcd" * 10)
    assert len(validation) == 10 and not set(training) & set(validation)
    assert [len(part) for part in split("a" * 40)] == [36, 4]
    assert [len(part) for part in split([None] * 40)] == [36, 4]
    assert split("a") == [["a"], []]


def test_unusable_clips_are_named_and_training_goes_on(small_corpus, save, caplog):
    eight_frames = generate_sentence(["A"], 0)[:8]
    for name in ("three", "repeat", "fits"):
        save(eight_frames, f"small/{name}.npy")
    save(eight_frames * np.nan, "small/nobody.npy")
    with small_corpus.open("a") as file:
        file.write("three.npy,A B C,x\nrepeat.npy,A A,x\nfits.npy,A B,x\nnobody.npy,A,x\n")
    recognizer = train(small_corpus, epochs=2)
    assert [Path(r.getMessage()).name for r in caplog.records if r.levelname == "WARNING"] == [
        "three.npy: too short for its 3 glosses; left out",
        "repeat.npy: too short for its 2 glosses; left out",
        "nobody.npy: no signer found; left out",
    ]
    assert weights(recognizer).isfinite().all()


def test_a_saved_model_is_kept_unless_asked(small_corpus, tmp_path):
    first = weights(train(small_corpus, tmp_path / "model"))
    with pytest.raises(slr.SlrError, match="already holds a model"):
        train(tmp_path / "not even read.csv", tmp_path / "model")
    assert torch.equal(weights(slr.Recognizer.load(tmp_path / "model", device="cpu")), first)
    train(small_corpus, tmp_path / "model", seed=1, overwrite=True)
    assert slr.Recognizer.load(tmp_path / "model").history["seed"] == 1


def test_an_unwritable_destination_is_refused_before_training(small_corpus):
    with pytest.raises(slr.SlrError, match="Not a directory"):
        train("not even read.csv", small_corpus / "model")


@pytest.mark.parametrize("cell", VARIANTS)
def test_every_cell_trains_saves_and_loads(small_corpus, tmp_path, cell):
    trained = train(small_corpus, tmp_path / "model", cell=cell)
    loaded = slr.Recognizer.load(tmp_path / "model", device="cpu")
    assert loaded.network.rnn.variant == cell
    clips = [loaded.prepare(Clip(small_corpus.parent / "0.npy"))]
    torch.testing.assert_close(loaded.log_probs(clips), trained.log_probs(clips))


def test_init_keeps_what_it_knew_of_shared_labels(model_folder, save, sentence, tmp_path):
    save(sentence.hands, "classes/NA 007 ÜBER !NEW/a.npy")
    part = save(generate_sentence(["ÜBER", "007"], 9))
    tuned = train(tmp_path / "classes", init=model_folder)
    assert tuned.labels == ["!NEW", "007", "NA", "ÜBER"]
    assert tuned.recognize(part).text == "ÜBER 007"
    assert "signer0" in tuned.signers
    with pytest.raises(slr.SlrError, match="was trained with cell lstm"):
        train(tmp_path / "classes", init=model_folder, cell="lstm3")


def test_no_mirror_tells_mirror_pairs_apart(save, tmp_path):
    for seed in range(32):
        hands = generate_sentence(["HOUSE"], seed)
        save(hands, f"classes/LEFT/{seed}.npy")
        save(hands * [-1, 1], f"classes/RIGHT/{seed}.npy")
    train(tmp_path / "classes", tmp_path / "model", epochs=24, mirror=False)
    recognizer = slr.Recognizer.load(tmp_path / "model")
    hands = generate_sentence(["HOUSE"], 99)
    assert recognizer.recognize(save(hands)).text == "LEFT"
    assert recognizer.recognize(save(hands * [-1, 1])).text == "RIGHT"


def test_the_users_own_features_are_learnt_whatever_their_scale(save, tmp_path):
    rng = np.random.default_rng(0)

    def features(label):
        codes = np.repeat([0, *("_ABC".index(gloss) for gloss in label.split()), 0], 8)
        values = np.eye(5)[codes] + rng.normal(0, 0.1, (len(codes), 5)) * [1, 1, 1, 1, 0]
        values[rng.random(values.shape) < 0.02] = np.nan
        return values * [1e-3, 1, 1e3, 10, 1] + 500

    for index in range(96):
        label = " ".join(rng.permutation(list("ABC"))[: 1 + index % 2])
        save(features(label), f"classes/{label}/{index}.npy")
    train(tmp_path / "classes", tmp_path / "model", epochs=16)
    recognizer = slr.Recognizer.load(tmp_path / "model")
    assert recognizer.recognize(save(features("C A B"))).text == "C A B"
    with pytest.raises(slr.SlrError, match="the model reads 5 features"):
        recognizer.recognize(save(np.ones((9, 4))))


def test_a_single_frame_can_be_trained_on(save, tmp_path):
    save(np.ones((1, 3)), "classes/A/a.npy")
    assert math.isfinite(train(tmp_path / "classes").history["loss"][0])
