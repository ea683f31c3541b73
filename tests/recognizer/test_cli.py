import json
import subprocess
import sys

import numpy as np
import pytest

import slr_ext


def test_help_and_import_do_not_load_torch():
    command = [sys.executable, "-X", "importtime", "-m", "slr", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "recognize" in result.stdout
    assert "torch" not in [line.split("|")[-1].strip() for line in result.stderr.splitlines()]


def test_train_shows_progress_and_saves_its_options(run_slr, small_corpus, tmp_path):
    options = "--epochs", 2, "--cell", "lstm6", "--no-mirror", "--seed", 7, "--model", "conv-lstm"
    result = run_slr("train", "sentences", small_corpus, "-o", tmp_path / "model", *options)
    assert result.code == 0
    assert "epoch 2/2" in result.err and "validation errors" in result.err
    saved = json.loads((tmp_path / "model/model.json").read_bytes())
    assert (saved["network"]["cell"], saved["features"]) == ("lstm6", {"mirror": False})
    assert saved["history"]["seed"] == 7


def test_recognize_keeps_going_past_bad_files(run_slr, model_folder, sentence, save, write):
    files = write("bad.npy", "text"), save(np.zeros((30, 2, 21, 2))), sentence.path
    result = run_slr("recognize", *files, "--model", model_folder, "--json")
    bad, nobody, good = map(json.loads, result.out.splitlines())
    assert result.code == 1
    assert result.err.splitlines() == [f"error: {bad['error']}", f"error: {nobody['error']}"]
    assert nobody["error"] == f"{files[1]}: no signer found"
    assert (good["path"], good["text"]) == (str(sentence.path), sentence.text)
    assert list(good["segments"][0]) == ["label", "start", "end", "confidence"]


def test_recognize_takes_the_frame_rate_and_aspect(run_slr, model_folder, sentence, save):
    path = save(sentence.hands.repeat(4, axis=0) / [4, 1])
    result = run_slr("recognize", path, "--model", model_folder, "--fps", 120, "--aspect", "4:1")
    assert (result.code, result.out) == (0, f"{path}: {sentence.text}\n")


def test_eval_prints_users_text_as_text(run_slr, model_folder, sentence, write):
    manifest = write("m.csv", f"path,label,signer\nsentence.npy,{sentence.text},[/b]\x1b:cat:\n")
    shown = run_slr("eval", model_folder, manifest).out
    assert "WER 0.00%" in shown and "[/b]\\x1b:cat:" in shown
    report = json.loads(run_slr("eval", model_folder, manifest, "--json").out)
    assert (report["count"], report["wer"]) == (1, 0)


def test_score(run_slr, write):
    files = write("r.txt", "A B C D\n"), write("h.txt", "A X C D\n")
    assert run_slr("score", *files).out.startswith("WER 25.00%: 1 errors in 4 words")
    report = json.loads(run_slr("score", *files, "--json").out)
    assert (report["errors"], report["words"], report["wer"]) == (1, 4, 0.25)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train sentences none.csv -o m", "none.csv: No such file"),
        ("train poems none.csv -o m", "unknown level 'poems'"),
        ("train sentences none.csv -o m --cell gru", "unknown cell 'gru'"),
        ("train sentences none.csv -o m --device tpu", "unknown device 'tpu'"),
        ("train sentences none.csv -o m --epochs 0", "at least 1"),
        ("eval m none.csv", "m: not a saved model"),
        ("recognize a.npy --model m --fps 0", "fps is 0"),
        ("score . none.txt", ".: Is a directory"),
    ],
)
def test_errors_are_one_line(run_slr, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    result = run_slr(*command.split())
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert cause in result.err
    assert not list(tmp_path.iterdir())


def test_info_names_the_instruction_set_and_cuda_state(run_slr):
    info, shown = slr_ext.build_info(), run_slr("info").out
    assert f"Instruction set: {info['instruction_set']}" in shown
    assert info["cuda_status"] in shown


def test_demo_runs_without_the_extras(run_slr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    result = run_slr("demo")
    assert result.code == 0 and "Recognized" in result.out and "no picture" in result.err


def test_demo_says_it_is_generated_reads_its_word_and_keeps_older_pictures(
    run_slr, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slr-demo.png").write_text("mine")
    result = run_slr("demo")
    assert result.code == 0
    assert "generated signing" in result.out and "Recognized: W E L C O M E" in result.out
    assert (tmp_path / "slr-demo.png").read_text() == "mine"
    assert (tmp_path / "slr-demo-2.png").read_bytes().startswith(b"\x89PNG")
