import itertools
from collections import defaultdict

import numpy as np
import torch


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
