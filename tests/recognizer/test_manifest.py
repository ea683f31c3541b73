import pytest

from slr import SlrError
from slr.clip import Clip
from slr.files import text
from slr.files.manifest import list_clips

CLEAN = "path,label,signer,split,start,fps\nclips/a b.npy,NA 007 ÜBER,01,val,0.5,25\n"


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace("0.5", "0,5"),
        "My signs, spring\n\n" + CLEAN,
        CLEAN.replace("\n", "\n,,,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("path,label", "Path,LABEL"),
        CLEAN.replace("val", "Dev"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("NA 007", '"NA  007').replace("ÜBER", 'U\u0308BER"'),
        CLEAN.replace(",25", ",50/2"),
    ],
)
def test_manifests_as_people_save_them(write, tmp_path, typed):
    expected = Clip(tmp_path / "clips/a b.npy", ("NA", "007", "ÜBER"), "01", "val", 0.5, fps=25)
    assert list_clips(write("m.csv", typed)) == [expected]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "no header row"),
        ("file,gloss\na.npy,A\n", "no header row"),
        ("path,label\n", "lists no clips"),
        ("path,label,label\na.npy,A,B\n", "more than one 'label'"),
        ("path,label\na.npy,\n", "line 2: the label is empty"),
        ("path,label\n\n,A\n", "line 3: the path is empty"),
        ("path,label\na.npy,A,B\n", "line 2: 3 cells under 2 columns"),
        ('path,label\na.npy,"A\nb.npy,B\n', "quotation mark"),
        ("path,label,split\na.npy,A,\n", "use train, val or test"),
        ("path,label,fps\na.npy,A,fast\n", "fps 'fast' is not a number"),
        ("path,label,fps\na.npy,A,nan\n", "fps is nan"),
        ("path,label,aspect\na.npy,A,0\n", "aspect is 0"),
        ('path,label,end\na.npy,A,"1,234"\n', "ambiguous"),
        ("path,label,start,end\na.npy,A,2,1\n", "after start"),
        ("path,label\na.npy," + "A " * 5001, "limit of 5000 glosses"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_manifests_name_the_cause(write, typed, cause):
    with pytest.raises(SlrError, match=rf"m\.csv: .*{cause}"):
        list_clips(write("m.csv", typed))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_refused(write, encoding):
    with pytest.raises(SlrError, match="save it as UTF-8"):
        list_clips(write("m.csv", CLEAN, encoding))


def test_oversized_text_is_refused(write, monkeypatch):
    monkeypatch.setattr(text, "MAX_TEXT_BYTES", 10)
    with pytest.raises(SlrError, match="larger than the limit"):
        list_clips(write("m.csv", CLEAN))


def test_aspect_may_be_a_ratio(write):
    assert list_clips(write("m.csv", "path,label,aspect\na.npy,A,16:9"))[0].aspect == 16 / 9


def test_a_signer_in_another_case_is_the_same_signer(write):
    clips = list_clips(write("m.csv", "path,label,signer\na,A,Ann\nb,A,ANN\nc,A,"))
    assert [clip.signer for clip in clips] == ["Ann", "Ann", None]


def test_class_folders(tmp_path):
    for name in ("I SEE/a.npy", "007/day 1/b.NPY", "007/._b.npy", "007/notes.txt", "c.npy"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = [(clip.path.name, clip.glosses) for clip in list_clips(tmp_path)]
    assert found == [("b.NPY", ("007",)), ("a.npy", ("I", "SEE"))]


def test_a_folder_with_a_manifest_is_not_read_as_classes(small_corpus):
    with pytest.raises(SlrError, match=r"give .*manifest\.csv"):
        list_clips(small_corpus.parent)
