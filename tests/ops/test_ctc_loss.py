"""The CTC loss and forced alignment."""

import math

import pytest
import torch
from checks import assert_near, unsanitized, with_gradients
from ctc_inputs import enumerate_paths, published
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from slr_ext import ctc_align, ctc_loss, reference


def torch_loss(logits, targets, lengths, target_lengths, **options):
    log_probs = logits.log_softmax(-1).transpose(0, 1)
    return F.ctc_loss(log_probs, targets, lengths, target_lengths, **options)


def check_against_torch(device, logits, targets, lengths, target_lengths, **options):
    def results(loss, leaf):
        sizes = torch.as_tensor(lengths), torch.as_tensor(target_lengths)
        return with_gradients([loss(leaf.requires_grad_(), targets, *sizes, **options)], [leaf])

    actual = results(ctc_loss, logits.to(device, copy=True))
    assert_near(actual, results(torch_loss, logits.to(torch.float64, copy=True)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_equals_torch(every_device, reduction, dtype):
    logits, targets = 3 * torch.randn(4, 30, 37, dtype=dtype), torch.randint(1, 5, (4, 17))
    lengths = [30, 9, 12, 1], [17, 3, 0, 1]
    check_against_torch(every_device, logits, targets, *lengths, reduction=reduction)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 3), st.integers(1, 25), st.integers(2, 40), st.integers(1, 20), st.data())
def test_random_problems(device, batch, steps, tokens, width, data):
    torch.manual_seed(data.draw(st.integers(0, 100)))
    blank = data.draw(st.integers(0, tokens - 1))
    targets = (blank + torch.randint(1, tokens, (batch, width))) % tokens
    logits = data.draw(st.sampled_from([0.1, 3, 30])) * torch.randn(batch, steps, tokens).double()
    lengths = torch.randint(1, steps + 1, (batch,)), torch.randint(width + 1, (batch,))
    check_against_torch(device, logits, targets, *lengths, blank=blank, zero_infinity=True)


@unsanitized
def test_long_sequences_stay_accurate(device):
    torch.set_num_threads(3)
    logits, targets = 4 * torch.randn(2, 3000, 20), torch.randint(1, 20, (2, 700))
    check_against_torch(device, logits, targets, [3000, 1000], [700, 650])


def test_more_labels_than_one_block_of_threads(device):
    logits, targets = torch.randn(1, 6, 4).double(), torch.randint(1, 4, (1, 700))
    check_against_torch(device, logits, targets, [6], [3])


def test_equals_enumeration_and_the_twin(device):
    log_probs = torch.randn(5, 3, dtype=torch.float64).log_softmax(-1)
    totals = enumerate_paths(log_probs, blank=1)
    batch = log_probs.to(device).expand(len(totals), -1, -1)
    expected = -torch.tensor(list(totals.values()), dtype=torch.float64)
    assert_near(ctc_loss(batch, list(totals), blank=1, reduction="none"), expected)
    assert_near(torch.stack([reference.ctc_loss(log_probs, t, blank=1) for t in totals]), expected)


def test_published_loss(slr_data):
    log_probs, alphabet = published(slr_data, "iam_line")
    target = [alphabet.index(letter) for letter in "the fake friend of the family, like the"]
    loss = ctc_loss(log_probs[None], [target], blank=len(alphabet), reduction="sum")
    assert loss.item() == pytest.approx(28.090721774903226, abs=1e-9)


def test_a_target_that_cannot_fit(device):
    logits = torch.randn(3, 2, 4, device=device, requires_grad=True)
    targets = [[1, 1], [1, 2, 3], [1, 2]]
    losses, gradient = with_gradients([ctc_loss(logits, targets, reduction="none")], [logits])
    assert losses[:2].tolist() == [math.inf] * 2 and losses[2].isfinite()
    assert gradient[:2].isnan().all() and gradient[2].isfinite().all()
    zeroed = with_gradients(
        [ctc_loss(logits, targets, reduction="none", zero_infinity=True)], [logits]
    )
    for result, before in zip(zeroed, (losses, gradient), strict=True):
        assert not result[:2].any() and torch.equal(result[2], before[2])


def test_empty_targets_frames_and_batches(device):
    logits = torch.randn(2, 4, 3, device=device, requires_grad=True)
    expected = -logits.log_softmax(-1)[..., 0].sum()
    actual = ctc_loss(logits, [[], []], reduction="sum")
    assert_near(with_gradients([actual], [logits]), with_gradients([expected], [logits]))
    assert ctc_loss(logits, [[], [1]], [0, 0], reduction="none").tolist() == [0, math.inf]
    assert ctc_loss(logits[:0], [], reduction="sum").item() == 0


def test_padding_is_never_read(device):
    logits = torch.randn(2, 20, 5, device=device)
    logits[0, 5:] = math.nan
    targets = torch.tensor([[1, 2, -7], [3, 3, 4]])
    losses = ctc_loss(logits.requires_grad_(), targets, [5, 20], [2, 3], reduction="none")
    alone = ctc_loss(logits[:1, :5], [[1, 2]], reduction="none")
    assert_near(*([loss, *torch.autograd.grad(loss, logits)] for loss in (losses[0], alone[0])))


def test_masked_tokens_and_faulty_frames(every_device):
    logits = torch.randn(4, 6, 5, device=every_device)
    logits[..., 4] = -math.inf
    logits[2, 3, 1], logits[3, 0, 2] = math.nan, math.inf
    losses = ctc_loss(logits.requires_grad_(), [[1, 2], [4], [2], [1]], reduction="none")
    without = ctc_loss(logits[:1, :, :4], [[1, 2]], reduction="none")
    assert_near(
        *([loss, torch.autograd.grad(loss, logits)[0][0]] for loss in (losses[0], without[0]))
    )
    assert losses[1] == math.inf and losses[2:].isnan().all()


def test_every_form_of_the_arguments(device):
    logits = torch.randn(9, 2, 5, device=device).transpose(0, 1)
    expected = ctc_loss(logits.contiguous(), [[1, 2, 2], [4]])
    padded, joined = torch.tensor([[1, 2, 2], [4, 0, 0]]), torch.tensor([1, 2, 2, 4]).int()
    for targets in (padded, padded.to(device), joined):
        for sizes in ([3, 1], torch.tensor([3, 1], device=device)):
            assert ctc_loss(logits, targets, torch.tensor([9, 9]).int(), sizes) == expected
    assert ctc_loss(logits.mT.contiguous().mT, padded, None, [3, 1]) == expected


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_types_accumulate_in_float32(device, dtype):
    logits = torch.randn(1, 50, 6, device=device).to(dtype).requires_grad_()
    with torch.autocast(device, dtype):
        loss, gradient = with_gradients([ctc_loss(logits, [[1, 2]])], [logits])
    assert (loss.dtype, gradient.dtype) == (torch.float32, dtype)
    assert loss == ctc_loss(logits.float(), [[1, 2]])


def test_gradcheck(every_device):
    logits = torch.randn(2, 6, 4, dtype=torch.float64, device=every_device, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x: ctc_loss(x, [[1, 1, 2], [3]], [6, 4]), logits, fast_mode=True
    )


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_opcheck(device, reduction):
    ops, logits = torch.ops.slr_ext, torch.randn(2, 6, 4, device=device)
    sizes = torch.tensor([6, 4]), torch.tensor([2, 1])
    problem = (logits, torch.tensor([[1, 1], [3, 0]]), *sizes, 0)
    results = ops.ctc_loss(*problem, reduction, True, True)
    torch.library.opcheck(ops.ctc_best_path, problem)
    torch.library.opcheck(ops.ctc_loss_backward, (*results, *problem, reduction, True))
    logits.requires_grad_()
    torch.library.opcheck(ops.ctc_loss, (*problem, reduction, True, True))


@unsanitized
@pytest.mark.parametrize("targets", [[[1, 2], [3, 0]], [1, 2, 3]], ids=["padded", "joined"])
def test_compiles_to_one_graph(device, targets):
    torch.compiler.reset()
    logits = torch.randn(2, 6, 4, device=device, requires_grad=True)
    arguments = logits, torch.tensor(targets), torch.tensor([6, 4]), torch.tensor([2, 1])
    compiled = torch.compile(ctc_loss, fullgraph=True, dynamic=True)
    assert_near(*(with_gradients([loss(*arguments)], [logits]) for loss in (compiled, ctc_loss)))


@pytest.mark.parametrize("function", [ctc_loss, ctc_align])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": torch.zeros(5, 4)}, r"\(batch, time, tokens\)"),
        ({"logits": torch.zeros(1, 5, 4).long()}, "floating-point"),
        ({"targets": [[1, 4]]}, "item 0 has 4"),
        ({"targets": [[0]]}, "not the blank"),
        ({"targets": [[1], [2]]}, "shape"),
        ({"targets": [[1.5]]}, "integers"),
        ({"targets": torch.tensor([1, 2, 3]), "target_lengths": [2]}, "must sum to the 3"),
        ({"target_lengths": [3]}, "target_lengths must be from 0 to 2"),
        ({"lengths": [6]}, "lengths must be from 0 to 5"),
        ({"blank": 4}, "blank must be one of the 4"),
    ],
)
def test_bad_inputs(function, change, message):
    with pytest.raises(ValueError, match=message):
        function(**{"logits": torch.zeros(1, 5, 4), "targets": [[1, 2]], **change})


def test_alignment_gives_each_token_its_frames(every_device):
    shown = torch.tensor([[0, 2, 2, 0, 2, 1, 1, 1, 0], [1, 0, 0, 2, 2, 2, 2, 2, 2]])
    log_probs = (F.one_hot(shown) * 0.85 + 0.05).log().to(every_device)
    spans = ctc_align(log_probs, [[2, 2, 1], [1]], [9, 3])
    sure = pytest.approx(0.9)
    assert spans == [[(2, 1, 3, sure), (2, 4, 5, sure), (1, 5, 8, sure)], [(1, 0, 1, sure)]]
    assert ctc_align(log_probs, [[], []]) == [[], []]


@pytest.mark.parametrize("length", [1, 8, 17])
def test_alignment_follows_the_likeliest_path(every_device, length):
    log_probs = torch.randn(36, 4, dtype=torch.float64).log_softmax(-1)
    target = torch.randint(3, (length,)).tolist()
    (spans,) = ctc_align(log_probs[None].to(every_device), [target], blank=3)
    path = torch.full((36,), 3)
    for span in spans:
        path[span.start : span.end] = span.token
    assert [token for token in path.unique_consecutive().tolist() if token != 3] == target
    assert_near(
        log_probs[range(36), path].sum(), reference.best_path_score(log_probs, target, blank=3)
    )


def test_alignment_refuses_what_it_cannot_align(device):
    logits = torch.zeros(2, 2, 3, device=device)
    with pytest.raises(ValueError, match="item 1: no path through its 2 frames"):
        ctc_align(logits, [[1], [1, 1]])
    logits[0, 1, 2] = math.nan
    with pytest.raises(ValueError, match="item 0: a frame holds NaN"):
        ctc_align(logits, [[1], [1]])
