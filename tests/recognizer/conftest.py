import sys
from types import SimpleNamespace

import numpy as np
import pytest
from synthetic import generate_sentence, write_corpus

import slr
from slr import cli

# Labels that spreadsheets, CSV readers and markup would each like to turn into something else.
AWKWARD_GLOSSES = ("NA", "null", "007", "ÜBER", "ґ", "=1+1", "<b>", "[/red]")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), 200, AWKWARD_GLOSSES)


@pytest.fixture(scope="session")
def model_folder(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "awkward"
    slr.train("sentences", corpus, folder, epochs=12, device="cpu")
    return folder


@pytest.fixture(scope="session")
def recognizer(model_folder):
    return slr.Recognizer.load(model_folder, device="cpu")


@pytest.fixture
def small_corpus(tmp_path):
    (tmp_path / "small").mkdir()
    return write_corpus(tmp_path / "small", 18, ("A", "B", "C"))


@pytest.fixture
def sentence(tmp_path):
    glosses = ("007", "<b>", "ÜBER", "[/red]", "NA")
    hands = generate_sentence(glosses, seed=5)
    np.save(tmp_path / "sentence.npy", hands)
    return SimpleNamespace(
        glosses=glosses, text=" ".join(glosses), hands=hands, path=tmp_path / "sentence.npy"
    )


@pytest.fixture
def save(tmp_path):
    def save(array, name="clip.npy"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array)
        return path

    return save


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def run_slr(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["slr", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run
