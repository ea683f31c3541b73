import numpy as np
import pytest
import torch

import slr
from slr.clip import Clip
from slr.dataset import Example
from slr.evaluation import judge


def test_the_report_scores_test_rows_by_signer(recognizer, sentence, save, write):
    save(np.full((60, 2, 21, 2), np.nan), "nobody.npy")
    manifest = write(
        "m.csv",
        "path,label,signer,split\n"
        "missing.npy,NA,Signer1,train\n"
        f"sentence.npy,{sentence.text.lower()},Signer1,test\n"
        "sentence.npy,007 UNKNOWN ÜBER [/red],new,test\n"
        "nobody.npy,NA null,new,test\n",
    )
    report = recognizer.evaluate(manifest)
    assert (report["count"], report["words"], report["wer"]) == (3, 11, 4 / 11)
    assert (report["substitutions"], report["deletions"], report["insertions"]) == (1, 2, 1)
    signers = {name: (s["wer"], s["seen_in_training"]) for name, s in report["signers"].items()}
    assert signers == {"Signer1": (0, True), "new": (4 / 6, False)}
    assert [clip["fault"] for clip in report["clips"]] == [None, "model", "no_signer"]
    assert report["unknown_glosses"] == ["UNKNOWN"]
    assert report["clips"][0]["text"] == recognizer.recognize(sentence.path).text


def test_a_narrow_beam_is_blamed_for_missing_the_likelier_sentence(recognizer, monkeypatch):
    # Blank wins each frame, but the three paths that spell the gloss sum to 0.64.
    log_probs = torch.tensor([[0.6, 0.4]] * 2).log()
    monkeypatch.setattr(recognizer, "log_probs", lambda clips: [log_probs])
    examples = [Example(Clip("a.npy", (recognizer.labels[0],)), torch.zeros(8))]
    (narrow,), (wide,) = judge(recognizer, examples, 1), judge(recognizer, examples, 4)
    assert (narrow.fault, wide.fault) == ("search", None)
    assert np.exp(narrow.true_log_prob) == pytest.approx(0.64)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("missing.npy,NA,test", "missing.npy: No such file"),
        ("nobody.npy,NA,test", "no signer found in any clip"),
        ("nobody.npy,NA,train", "no test rows"),
        ("nobody.npy,,test", "no label"),
    ],
)
def test_evaluation_that_fails_is_an_error_not_a_rate(recognizer, save, write, row, cause):
    save(np.zeros((60, 2, 21, 2)), "nobody.npy")
    with pytest.raises(slr.SlrError, match=cause):
        recognizer.evaluate(write("m.csv", f"path,label,split\n{row}\n"))
