import numpy as np
import pytest
import torch
from checks import assert_near, unsanitized

from slr_ext import GaussianHMM, reference
from slr_ext.hmm import TOPOLOGIES
from slr_ext.hmm.training import PRIOR_COUNT
from slr_ext.hmm.viterbi import viterbi


def trellises(states, dtype=torch.float64, device="cpu"):
    spans = torch.tensor([[0, 1], [1, 9], [12, 0], [12, 4]])
    emissions = torch.randn(17, 3, states, dtype=dtype)
    starts, transitions = torch.randn(3, states), torch.randn(3, states, states)
    transitions[1] = transitions[1].exp().triu().tril(1).log()
    return [emissions.to(device), spans, starts.to(device, dtype), transitions.to(device, dtype)]


def signs(count=24, features=4, lengths=(8, 20)):
    """Three classes that visit the same three places in different orders."""
    places = 3 * torch.randn(3, features, generator=torch.Generator().manual_seed(1))
    labels, sizes = torch.arange(count) % 3, torch.randint(*lengths, (count,))
    x = torch.full((count, lengths[1], features), torch.nan)
    for row, label, size in zip(x, labels, sizes, strict=True):
        row[:size] = places[(torch.arange(size) * 3 // size + label) % 3]
    return (x + 0.7 * torch.randn_like(x)).double(), sizes, labels


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("states", [1, 2, 5, 16, 35])
def test_viterbi_equals_the_twin(every_device, states, dtype):
    emissions, spans, starts, transitions = trellises(states, dtype, every_device)
    scores, _ = viterbi(emissions, spans, None, starts, transitions)
    chosen = torch.tensor([2, 1, 0, 0])
    own, path = viterbi(emissions[:, :1], spans, chosen, starts, transitions)
    assert not scores[2].any() and path[[10, 11, 16]].tolist() == [-1] * 3
    for at in (0, 1, 3):
        frames = slice(spans[at, 0], spans[at].sum())
        for model in range(3):
            twin = reference.viterbi(emissions[frames, model], starts[model], transitions[model])
            assert_near(scores[at, model], twin[0])
        twin = reference.viterbi(emissions[frames, 0], starts[chosen[at]], transitions[chosen[at]])
        assert_near(own[at, 0], twin[0])
        assert path[frames].tolist() == twin[1]


@unsanitized
def test_viterbi_is_a_well_formed_op(device):
    emissions, spans, starts, transitions = trellises(4, device=device)
    torch.library.opcheck(torch.ops.slr_ext.viterbi, (emissions, spans, None, starts, transitions))


@pytest.mark.parametrize(
    ("spans", "chosen", "cause"),
    [
        ([[0, 18]], None, "spans"),
        ([[-1, 2]], None, "spans"),
        ([[0, 5], [4, 2]], None, "spans"),
        ([[2**62, 2**62]], None, "spans"),
        ([[0, 2]], [3], "chosen"),
        ([[0, 2]], [0], "emissions"),
    ],
)
def test_viterbi_refuses_what_lies_outside_its_tensors(device, spans, chosen, cause):
    emissions, _, starts, transitions = trellises(4, device=device)
    with pytest.raises(ValueError, match=cause):
        chosen = chosen and torch.tensor(chosen)
        torch.ops.slr_ext.viterbi(emissions, torch.tensor(spans), chosen, starts, transitions)


def peer_of(hmm, label):
    from hmmlearn.hmm import GMMHMM

    _, states, mixtures, _ = hmm.means.shape
    peer = GMMHMM(states, mixtures, covariance_type="diag")
    names = ("startprob_", "transmat_", "weights_", "means_", "covars_")
    for name, value in zip(names, hmm.state_dict().values(), strict=True):
        setattr(peer, name, value[label].numpy())
    return peer


@unsanitized
@pytest.mark.parametrize("mixtures", [1, 3])
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_scores_equal_hmmlearns(topology, mixtures):
    pytest.importorskip("hmmlearn")
    x, lengths, labels = signs()
    hmm = GaussianHMM(4, 3, 4, mixtures, topology).double()
    hmm.fit(x, lengths, labels)
    peers = [peer_of(hmm, label) for label in range(3)]
    expected = [
        [peer.decode(row[:size].numpy())[0] for peer in peers]
        for row, size in zip(x, lengths, strict=True)
    ]
    assert_near(hmm(x, lengths), torch.tensor(expected, dtype=torch.float64))
    assert_near(hmm.float()(x, lengths), torch.tensor(expected))


@unsanitized
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_training_ends_at_the_statistics_of_hmmlearns_paths(topology):
    pytest.importorskip("hmmlearn")
    x, lengths, labels = signs(60)
    hmm = GaussianHMM(4, 3, 3, topology=topology).double()
    hmm.fit(x, lengths, labels, variance_floor=1e-6, tolerance=1e-12)
    own = [x[at, : lengths[at]].numpy() for at in range(0, 60, 3)]
    paths = [peer_of(hmm, 0).predict(frames) for frames in own]
    counts = PRIOR_COUNT * (hmm.transitions[0] > 0).numpy()
    for path in paths:
        np.add.at(counts, (path[:-1], path[1:]), 1)
    assert np.allclose(hmm.transitions[0], counts / counts.sum(axis=1, keepdims=True))
    for state in range(3):
        frames = np.concatenate(own)[np.concatenate(paths) == state]
        assert np.allclose(hmm.means[0, state, 0], frames.mean(axis=0))
        assert np.allclose(hmm.variances[0, state, 0], frames.var(axis=0))


@pytest.mark.parametrize("mixtures", [1, 2])
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_training_learns_in_any_order_and_its_score_never_falls(device, topology, mixtures):
    x, lengths, labels = signs()
    x, order = x.to(device), torch.randperm(len(x))
    first, second = (GaussianHMM(4, 3, 4, mixtures, topology).to(device) for _ in range(2))
    scores = first.fit(x, lengths, labels, iterations=8, tolerance=-1)
    assert len(scores) == 8 and np.diff(scores).min() > -1e-5 and scores[-1] > scores[0]
    packed = torch.cat([x[at, : lengths[at]] for at in order])
    second.fit(packed, lengths[order], labels[order], iterations=8, tolerance=-1)
    assert all(map(torch.equal, first.buffers(), second.buffers()))
    assert first(x, lengths).argmax(dim=1).tolist() == labels.tolist()


def test_more_states_than_frames_a_constant_feature_and_an_empty_class(device):
    x, lengths, labels = signs(lengths=(3, 4))
    x[..., 0] = 7
    hmm = GaussianHMM(4, 4, 8, 2, "left-to-right").to(device)
    hmm.fit(x.to(device), lengths, labels, variance_floor=0.05)
    assert all(buffer.isfinite().all() for buffer in hmm.buffers())
    floors = 0.05 * x[:, :3].flatten(0, 1).var(dim=0, correction=0)
    assert (hmm.variances.cpu() >= floors * 0.999).all() and hmm.variances.min() > 0
    assert hmm(torch.randn(2, 30, 4, device=device)).isfinite().all()


def test_a_banded_topology_stays_banded():
    hmm = GaussianHMM(4, 3, 6)
    band = torch.ones(6, 6).triu(-1).tril(2)
    hmm.transitions[:] = band / band.sum(dim=1, keepdim=True)
    hmm.fit(*signs())
    assert torch.equal(hmm.transitions > 0, band.bool().expand(3, -1, -1))
    assert_near(hmm.transitions.sum(dim=-1), torch.ones(3, 6))


def test_scores_ignore_the_batch_the_origin_and_autocast(monkeypatch):
    x, lengths, labels = signs()
    hmm, far = GaussianHMM(4, 3, 3), GaussianHMM(4, 3, 3)
    hmm.fit(x, lengths, labels)
    far.fit(x + 1000, lengths, labels)
    scores = hmm(x, lengths)
    assert_near(far(x + 1000, lengths), scores, 1e-3)
    assert_near(hmm(x[5, : lengths[5]]), scores[5:6])
    assert hmm(x[:0], lengths[:0]).shape == (0, 3)
    monkeypatch.setattr("slr_ext.hmm.gaussian.VALUES_AT_ONCE", 200)
    with torch.autocast("cpu"):
        assert_near(hmm(x, lengths), scores)


def test_bad_arguments_are_named():
    x, lengths, labels = signs()
    hmm = GaussianHMM(4, 3, 3)
    for call, cause in (
        (lambda: hmm(x), "NaN"),
        (lambda: hmm(x[..., :3], lengths), r"\(B, T, 4\)"),
        (lambda: hmm(x, lengths + 20), "from 0 to 20"),
        (lambda: hmm(x, lengths[1:]), "do not match"),
        (lambda: hmm.fit(x, lengths, labels + 1), "from 0 to 2"),
        (lambda: hmm.fit(x, 0 * lengths, labels), "no frames"),
        (lambda: GaussianHMM(4, 3, 3, topology="ring"), "ergodic"),
    ):
        with pytest.raises(ValueError, match=cause):
            call()
