import runpy
from pathlib import Path

from slr.files.manifest import list_clips

RECIPE = runpy.run_path(str(Path(__file__).parents[2] / "recipes/copycat.py"))


def test_a_fold_keeps_its_signer_and_phrases_out_of_training(corpus, tmp_path):
    clips = list_clips(corpus)
    phrases = RECIPE["choose_phrases"](clips)
    signer = next(clip.signer for clip in clips if clip.glosses in phrases)
    RECIPE["write_fold"](tmp_path / "fold.csv", clips, signer, phrases)
    fold = list_clips(tmp_path / "fold.csv")
    assert len(phrases) == 8
    assert {(c.split, c.signer == signer, c.glosses in phrases) for c in fold} == {
        ("train", False, False),
        ("test", True, True),
    }
