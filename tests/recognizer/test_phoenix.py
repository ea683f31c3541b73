import json

import numpy as np
import pytest
from synthetic_video import COLOURS, signing, write_frames

import phoenix
import slr
from slr.files.manifest import list_clips

TINY = ["backbone=test_resnet", "pretrained=false", "side=32", "channels=16", "crop=none"]


@pytest.fixture
def annotations(slr_data):
    return slr_data / "phoenix-annotations/2014"


def test_marks_are_removed_as_the_corpus_does():
    glosses = "__ON__ loc-NORDRAUM RAUM __PU__ cl-IX-PLUSPLUS S0NNE ZEIGEN A B __EPENTHESIS__"
    wanted = "__ON__ NORD RAUM IX SONNE ZEIGEN-BILDSCHIRM A B"
    assert phoenix.simplified(glosses.split()) == wanted.split()


# The edits are sclite's, after the corpus's own clean-up.
@pytest.mark.parametrize(("name", "edits"), [("dev", (963, 685, 142)), ("test", (692, 514, 133))])
def test_a_real_systems_raw_output_gets_sclites_score(annotations, tmp_path, name, edits):
    reference = annotations / f"phoenix2014-groundtruth-{name}.stm"
    truths = {c.path.parent.name: c.glosses for c in list_clips(annotations / f"{name}.corpus.csv")}
    assert phoenix.score(truths, reference, tmp_path / "a.ctm")["errors"] == 0

    found = {recording: [] for recording in truths}
    raw = annotations.parent / f"system_output/mstnet_2014_{name}_raw.ctm"
    for fields in map(str.split, raw.read_text().splitlines()):
        found[fields[0]] += fields[4:]
    report = phoenix.score(found, reference, tmp_path / "a.ctm")
    assert (report["substitutions"], report["deletions"], report["insertions"]) == edits


def stand_in(folder, annotations):
    """The corpus's layout and first annotations, with generated frames of its size."""
    root = folder / "phoenix2014-release/phoenix-2014-multisigner"
    for part in ("annotations/manual", "evaluation"):
        (root / part).mkdir(parents=True)
    for name in ("train", "dev", "test"):
        table = root / f"annotations/manual/{name}.corpus.csv"
        table.write_text("\n".join((annotations / table.name).read_text().splitlines()[:3]))
        clips = list_clips(table)
        for clip in clips:
            frames = signing([list(COLOURS)[len(gloss) % 3] for gloss in clip.glosses])
            write_frames(clip.path, np.pad(frames, ((0, 0), (114, 114), (89, 89), (0, 0))))
        if name != "train":
            stm = f"phoenix2014-groundtruth-{name}.stm"
            lines = (annotations / stm).read_text().splitlines(keepends=True)
            kept = tuple(f"{clip.path.parent.name} " for clip in clips)
            (root / "evaluation" / stm).write_text("".join(x for x in lines if x.startswith(kept)))
    return root


def test_the_recipe_runs_on_a_stand_in(annotations, tmp_path, capsys):
    root, run = stand_in(tmp_path, annotations), tmp_path / "run"
    assert (
        root / "features/fullFrame-210x260px/dev/01April_2010_Thursday_heute_default-1/1"
    ).is_dir()
    phoenix.main(tmp_path, run, epochs=1, assignments=TINY)
    labels = slr.Recognizer.load(run / "model").labels
    assert "NORD" in labels and "loc-NORD" not in labels
    report = json.loads((run / "test.json").read_text())
    assert (report["count"], report["words"]) == (2, 13)
    assert report == slr.score(
        root / "evaluation/phoenix2014-groundtruth-test.stm", run / "test.ctm"
    )

    phoenix.main(root, run)
    assert "Scoring the model already in" in capsys.readouterr().err
    (root / "features/fullFrame-210x260px/test").rename(root / "elsewhere")
    with pytest.raises(slr.SlrError, match="2 test recordings are missing"):
        phoenix.main(root, run)
