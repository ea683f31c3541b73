"""Time and peak memory at ten times the usual size, over those at the usual size."""

import timeit

import numpy as np
import pytest
import torch
from synthetic import GLOSSES, generate_sentence, write_corpus

import slr
from decoders import trained_looking
from memory import peak_bytes
from ratios import MEMORY_NOISE
from slr_ext import MultiScaleTemporalConv, SlimLSTM, ctc_beam_search, ctc_loss
from workloads import workload


def layer(kind, length=1, batch=1):
    module = SlimLSTM(128, 128, batch_first=True) if kind == "lstm" else MultiScaleTemporalConv(128)
    x = torch.randn(8 * batch, 141 * length, 128)
    return workload("training", lambda x: module(x)[0], x, module.parameters())


def loss(length=1, batch=1, vocabulary=1):
    logits = torch.randn(8 * batch, 141 * length, 300 * vocabulary)
    targets = torch.randint(1, 300, (len(logits), 11))
    return workload("training", lambda x: ctc_loss(x, targets), logits)


def search(length=1, batch=1, vocabulary=1):
    one = trained_looking(141 * length, 300 * vocabulary, torch.randint(1, 300, (11 * length,)))
    log_probs = one.repeat(8 * batch, 1, 1)
    return lambda: ctc_beam_search(log_probs)


def training(folder, clips=1, vocabulary=1):
    """One epoch, reading the files included."""
    glosses = [f"sign{number}" for number in range(8 * vocabulary)]
    manifest = write_corpus(folder, 96 * clips, glosses)
    return lambda: slr.train("sentences", manifest, epochs=1)


def evaluating(folder, clips=1):
    model = slr.train("sentences", write_corpus(folder, 24), epochs=1)
    manifest = write_corpus(folder, 96 * clips)
    return lambda: model.evaluate(manifest)


def recognizing(folder, length=1):
    """Signing with no pause."""
    model = slr.train("sentences", write_corpus(folder, 24), epochs=1)
    np.save(folder / "long.npy", generate_sentence(GLOSSES * length, 0))
    return lambda: model.recognize(folder / "long.npy", split=False)


JOBS = {
    "lstm, training": (lambda _, **size: layer("lstm", **size), "length batch"),
    "temporal unit, training": (lambda _, **size: layer("unit", **size), "length batch"),
    "CTC loss": (lambda _, **size: loss(**size), "length batch vocabulary"),
    "beam search": (lambda _, **size: search(**size), "length batch vocabulary"),
    "slr.train": (training, "clips vocabulary"),
    "evaluate": (evaluating, "clips"),
    "recognize": (recognizing, "length"),
}


@pytest.mark.parametrize(
    ("job", "size"), [(job, size) for job, (_, sizes) in JOBS.items() for size in sizes.split()]
)
def test_ten_times(say, tmp_path, job, size):
    figures = []
    for factor in (1, 10):
        run = JOBS[job][0](tmp_path, **{size: factor})
        seconds = min(timeit.repeat(run, number=1, repeat=2 if job == "slr.train" else 5))
        figures.append((seconds, max(peak_bytes(run, "cpu"), MEMORY_NOISE)))
    time, memory = np.divide(figures[1], figures[0])
    say(f"{job}, 10x the {size}: {time:.1f}x the time, {memory:.1f}x the memory")
