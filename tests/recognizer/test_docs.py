"""Runs the examples in the README and docs, on small stand-ins for the files that they name."""

import re
import shlex
import shutil
import socket
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
import typer
from synthetic import GLOSSES, generate_sentence, write_corpus

import browser
import slr
from slr import cli, settings
from slr.alphabet import read_alphabet
from slr.files.manifest import find_header
from slr.models import find_system

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
# Their commands reproduce published figures, in hours; or install this package, as CI does.
ONLY_PARSED = {"papers", "asl-fingerspelling"}
SET_UP = ("python3 -m venv", "pip install", "pytest bench", "python bench/gpu_check.py")
MEDIA = {
    "hand.jpg": "asl-7users/Dataset/user_3/L0.jpg",
    "spelling.mp4": "asl-fingerspelled-words/bear.mp4",
    "clip.mp4": "arsl10-videos/user03/G01/R01.mp4",
    "more.mp4": "arsl10-videos/user03/G01/R01.mp4",
    "my-clips/HELLO/1.mp4": "arsl10-videos/user01/G01/R01.mp4",
    "my-clips/THANKS/1.mp4": "arsl10-videos/user01/G02/R01.mp4",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [
        shlex.split(line, comments=True) for line in lines if line and not line.startswith(SET_UP)
    ]


@pytest.fixture
def stand_ins(tmp_path, monkeypatch, request):
    """Call it with an example. Those that name photos or video need the public data."""
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path, 48)
    rows = [f"word{at}.npy,{GLOSSES[at % 2]},signer{at % 3}" for at in range(12)]
    for at in range(12):
        np.save(f"word{at}.npy", generate_sentence([GLOSSES[at % 2]], at))
    Path("words.csv").write_text("\n".join(["path,label,signer", *rows]))
    np.save("clip.npy", generate_sentence(GLOSSES, 0))
    Path("reference.stm").write_text("a 1 ann 0 2 I SEE")
    Path("output.ctm").write_text("a 1 0 1 SEE")
    for name in ("train", "crossval"):
        whole = getattr(slr, name)
        monkeypatch.setattr(slr, name, lambda *a, run=whole, **k: run(*a, **k | {"epochs": 1}))

    def add_media(example):
        if re.search(r"\.jpg|\.mp4|corpus/", example):
            for name, source in MEDIA.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(request.getfixturevalue("slr_data") / source, name)
            for name in ("other-clips", "videos", "corpus"):
                shutil.copytree("my-clips", name)
            Path("clips.csv").write_text("path,label\nhand.jpg,L")
            for at in range(6):
                shutil.copy("hand.jpg", f"corpus/{at}.jpg")

    return add_media


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, stand_ins):
    if page == "export":
        pytest.importorskip("onnxruntime")
    stand_ins(program := "\n".join(blocks(page, "python")))
    exec(program, {})


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p) and p not in ONLY_PARSED])
def test_commands_run(page, stand_ins, run_slr, monkeypatch):
    stand_ins("".join(blocks(page, "sh")))
    if page == "live":
        slr.train("words", "words.csv", "my-model")
    for program, *words in commands(page):
        if program == "torchrun":
            run_under_torchrun(words, monkeypatch)
        elif words[0] == "live":
            options = [str(Path(w).resolve()) if Path(w).exists() else w for w in words[1:]]
            with browser.live_server(*options) as (url, *_), urlopen(url, timeout=60) as answer:
                assert answer.status == 200
        else:
            assert program == "slr"
            saved = Path(words.pop()) if ">" in words else None
            result = run_slr(*(word for word in words if word != ">"))
            assert result.code == 0, result.err
            if saved:
                saved.write_text(result.out)


def run_under_torchrun(words, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"
    command = sys.executable, "-m", "torch.distributed.run", *place, *words, "--epochs=1"
    subprocess.run(command, check=True, timeout=400)


@pytest.mark.parametrize("page", sorted(ONLY_PARSED))
def test_the_commands_behind_published_figures_are_understood(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for program, name, *words in commands(page):
        for folder in (word for word in words if word.endswith("/")):
            Path(folder).mkdir(exist_ok=True)
        if program == "python":
            (app := typer.Typer()).command()(import_module(Path(name).stem).main)
            assert typer.main.get_command(app).make_context(name, words).params
            continue
        given = typer.main.get_command(cli.app).commands[name].make_context(name, words).params
        if "level" in given:
            system = find_system(given["level"], given["model"])
            assert settings.candidates(system, settings.parse_options(given["assignments"] or []))


def test_sample_files_are_read(write):
    for table in blocks("data", "csv"):
        assert find_header(table)[2][:2] == ["path", "label"]
    assert read_alphabet(write("alphabet.yaml", *blocks("data", "yaml")))["ghe"] == "Ґ"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")
    ):
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings
            ]
