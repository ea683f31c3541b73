"""One HMM for each class, from the same first parameters and for the same number of iterations."""

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from math import prod
from unittest.mock import Mock

import pytest
import torch

from ceilings import Work
from ratios import OURS, Row
from slr_ext import GaussianHMM

# pomegranate only imports apricot, whose numba does not run on this NumPy.
sys.modules.setdefault("apricot", Mock())
# Up here, because importing pomegranate resets torch's thread count.
PEERS = [
    name for name in ("hmmlearn", "pomegranate") if find_spec(name) and import_module(f"{name}.hmm")
]
ITERATIONS = 5
# classes, clips of each, mean frames, features, states, mixtures
SHAPES = [(10, 20, 40, 38, 6, 1), (20, 50, 40, 18, 20, 1), (10, 20, 40, 20, 10, 3)]
FIT, SCORING = Row("HMM fit", 20, None), Row("HMM scoring", 10, None)


@cache
def problem(shape):
    """Clips of uneven length that drift between a few poses, and flat-start models of them."""
    classes, each, frames, features, states, mixtures = shape
    labels = torch.arange(classes).repeat(each)
    lengths = torch.randint(frames * 3 // 4, frames * 5 // 4 + 1, labels.shape)
    poses = torch.randn(classes, features, 8)
    clips = [
        torch.nn.functional.interpolate(poses[label, None], int(length), mode="linear")[0].T
        + 0.5 * torch.randn(length, features)
        for label, length in zip(labels, lengths, strict=True)
    ]
    x = torch.nn.utils.rnn.pad_sequence(clips, batch_first=True)
    hmm = GaussianHMM(features, classes, states, mixtures)
    hmm.fit(x, lengths, labels, iterations=0)
    return hmm, x, lengths, labels, clips


def hmmlearn_model(hmm, label):
    from hmmlearn.hmm import GMMHMM, GaussianHMM

    starts, moves, weights, means, variances = (b[label].double().numpy() for b in hmm.buffers())
    states, mixtures, _ = means.shape
    options = {"n_iter": ITERATIONS, "tol": -1e30, "init_params": "", "implementation": "scaling"}
    if mixtures == 1:
        model = GaussianHMM(states, "diag", **options)
        model.means_, model.covars_ = means[:, 0], variances[:, 0]
    else:
        model = GMMHMM(states, mixtures, covariance_type="diag", **options)
        model._init = lambda *_: (
            model._init_covar_priors() or model._fix_priors_shape()
        )  # no k-means
        model.n_features = means.shape[-1]
        model.weights_, model.means_, model.covars_ = weights, means, variances
    model.startprob_, model.transmat_ = starts, moves
    return model


def pomegranate_model(hmm, label):
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel
    from pomegranate.hmm import DenseHMM

    starts, moves, weights, means, variances = (b[label].clone() for b in hmm.buffers())
    states = []
    for own, *moments in zip(weights, means, variances, strict=True):
        parts = [Normal(*pair, "diag", min_cov=0.01) for pair in zip(*moments, strict=True)]
        states.append(GeneralMixtureModel(parts, own) if len(parts) > 1 else parts[0])
    return DenseHMM(states, moves, starts, starts.clone())


def by_length(clips):
    """pomegranate batches sequences of equal length."""
    sizes = sorted({len(clip) for clip in clips})
    return [torch.stack([clip for clip in clips if len(clip) == size]) for size in sizes]


# pomegranate is left out: it fits each of these several times slower than hmmlearn.
@pytest.mark.parametrize("who", [*({"hmmlearn"} & {*PEERS}), OURS])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_fit(threads, measure, device, shape, who):
    hmm, x, lengths, labels, clips = problem(shape)
    x, classes = x.to(device), range(shape[0])
    own = [clips[label :: shape[0]] for label in classes]
    joined = [(torch.cat(some).double().numpy(), [len(clip) for clip in some]) for some in own]

    def ours():
        fresh = GaussianHMM(shape[3], shape[0], *shape[4:]).to(device)
        fresh.fit(x, lengths, labels, iterations=ITERATIONS, tolerance=-1)

    def theirs():
        return [hmmlearn_model(hmm, label).fit(*joined[label]) for label in classes]

    work = Work(ITERATIONS * 4 * int(lengths.sum()) * prod(shape[3:]))  # to score, then to estimate
    measure(ours if who == OURS else theirs, who, [FIT], str(shape), work)


@pytest.mark.parametrize("who", [*PEERS, OURS])
@pytest.mark.parametrize("count", [1, 64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_scoring(threads, measure, device, shape, count, who):
    hmm, x, lengths, _, clips = problem(shape)
    x, lengths, clips = x[:count].to(device), lengths[:count], clips[:count]
    if who == OURS:
        ours = GaussianHMM(shape[3], shape[0], *shape[4:]).to(device)
        ours.load_state_dict(hmm.state_dict())
        calls = [(lambda x: ours(x, lengths), x)]
    elif who == "pomegranate":
        models, batches = [pomegranate_model(hmm, k) for k in range(shape[0])], by_length(clips)
        calls = [(model.log_probability, batch) for model in models for batch in batches]
    else:
        models = [hmmlearn_model(hmm, k) for k in range(shape[0])]
        calls = [(model.score, clip.double().numpy()) for model in models for clip in clips]
    work, case = Work(2 * int(lengths.sum()) * shape[0] * prod(shape[3:])), f"{shape} {count} clips"
    measure(lambda: [call(data) for call, data in calls], who, [SCORING], case, work)
