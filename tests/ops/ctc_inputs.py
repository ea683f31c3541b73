import itertools
import json
from collections import defaultdict

import numpy as np
import torch

IAM = " !\"#&'()*+,-./0123456789:;?ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
LIBRI = " abcdefghijklmnopqrstuvwxyz'"


def published(data, name):
    """Real network outputs, and the alphabet that the blank follows."""
    folder = data / "ctc-decoder-inputs"
    if name == "libri":
        scores = json.loads((folder / "libri" / "libri_logits.json").read_text())
        return torch.tensor(scores).float(), LIBRI
    scores = np.loadtxt(folder / name / "rnnOutput.csv", delimiter=";", usecols=range(80))
    return torch.from_numpy(scores).log_softmax(-1), IAM


def random_log_probs(*shape, spread=2.0):
    return (spread * torch.randn(*shape, dtype=torch.float64)).log_softmax(-1)


def enumerate_paths(log_probs, blank):
    """The log-probability of every possible reading of one short sequence."""
    totals = defaultdict(lambda: -np.inf)
    rows = log_probs.tolist()
    for path in itertools.product(range(log_probs.size(1)), repeat=len(rows)):
        reading = tuple(token for token, _ in itertools.groupby(path) if token != blank)
        score = sum(row[token] for row, token in zip(rows, path, strict=True))
        totals[reading] = np.logaddexp(totals[reading], score)
    return {reading: score for reading, score in totals.items() if score > -np.inf}
