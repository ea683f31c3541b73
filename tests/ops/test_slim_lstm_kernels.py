"""The kernels' values and gradients, against the twin in float64."""

import copy

import pytest
import torch
from checks import assert_near, unsanitized, with_gradients
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from slr_ext import ACTIVATIONS, VARIANTS, SlimLSTM, reference

FAMILIES = ["lstm", "lstm1", "lstm5", "lstm11"]


def check_against_twin(device, shape, lengths=None, dtype=torch.float32, state=True, **options):
    steps, batch, inputs, hidden = shape
    rnn = SlimLSTM(inputs, hidden, dtype=dtype, **options)
    x = torch.randn((batch, steps, inputs) if rnn.batch_first else (steps, batch, inputs))
    hx = torch.randn(2, rnn.num_layers * (1 + rnn.bidirectional), batch, hidden)
    lengths = None if lengths is None else torch.as_tensor(lengths)

    def results(run, module):
        like = module.weight_ih_l0
        leaves = [tensor.to(like).requires_grad_() for tensor in (x, *hx)][: 3 if state else 1]
        y, (h, c) = run(module, leaves[0], tuple(leaves[1:]) or None, lengths)
        return with_gradients([y, h, c], [*leaves, *module.parameters()])

    expected = results(reference.slim_lstm, copy.deepcopy(rnn).double())
    actual = results(SlimLSTM.__call__, rnn.to(device))
    assert_near(actual, expected)
    with torch.no_grad():
        y, _ = rnn(x.to(actual[0]), tuple(hx.to(actual[0])) if state else None, lengths)
    assert torch.equal(y, actual[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_cell(every_device, variant, activation, dtype):
    options = {"variant": variant, "activation": activation, "bidirectional": True}
    check_against_twin(every_device, (6, 4, 5, 19), [6, 1, 0, 4], dtype, **options)


@pytest.mark.parametrize("variant", VARIANTS)
def test_without_bias_or_state(device, variant):
    check_against_twin(device, (5, 2, 3, 8), state=False, variant=variant, bias=False)


@pytest.mark.parametrize("variant", FAMILIES)
@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (1, 3, 21, 18), (129, 1, 7, 3), (3, 9, 1100, 2)])
def test_odd_shapes(every_device, variant, shape):
    check_against_twin(every_device, shape, variant=variant, batch_first=True)


# On a GPU these keep weights in registers, then in shared memory too, then go step by step.
@pytest.mark.parametrize(
    ("variant", "hidden", "dtype"),
    [
        ("lstm", 45, torch.float32),
        ("lstm", 101, torch.float32),
        ("lstm1", 128, torch.float32),
        ("lstm3", 256, torch.float32),
        ("lstm2", 131, torch.float32),
        ("lstm5", 301, torch.float32),
        ("lstm", 61, torch.float64),
        ("lstm4a", 203, torch.float64),
    ],
    ids=str,
)
def test_wide_layers(device, variant, hidden, dtype):
    options = {"variant": variant, "bidirectional": True}
    check_against_twin(device, (3, 3, 4, hidden), [2, 3, 0], dtype, **options)


def test_single_steps_of_many_items(device):
    check_against_twin(device, (1, 19, 4, 6), [1, 0] * 9 + [1], bidirectional=True)


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
@pytest.mark.parametrize("variant", FAMILIES)
@pytest.mark.parametrize(
    ("shape", "bidirectional"), [((210, 1, 40, 150), False), ((9, 7, 33, 260), True)]
)
def test_threads_share_units_and_items(variant, threads, shape, bidirectional):
    torch.set_num_threads(threads)
    check_against_twin("cpu", shape, variant=variant, bidirectional=bidirectional)


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("variant", FAMILIES)
def test_more_items_than_one_block(every_cpu, variant, threads):
    torch.set_num_threads(threads)
    lengths = torch.randint(0, 6, (410,))
    check_against_twin("cpu", (5, 410, 6, 20), lengths, variant=variant, bidirectional=True)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_random_layers(device, data):
    steps, batch, inputs, hidden = (data.draw(st.integers(1, most)) for most in (9, 9, 40, 40))
    torch.manual_seed(data.draw(st.integers(0, 100)))
    torch.set_num_threads(data.draw(st.integers(1, 3)))
    lengths = st.lists(st.integers(0, steps), min_size=batch, max_size=batch)
    check_against_twin(
        device,
        (steps, batch, inputs, hidden),
        data.draw(st.none() | lengths),
        data.draw(st.sampled_from([torch.float32, torch.float64])),
        variant=data.draw(st.sampled_from(VARIANTS)),
        num_layers=data.draw(st.integers(1, 2)),
        **{name: data.draw(st.booleans()) for name in ("state", "batch_first", "bidirectional")},
    )


@unsanitized
@pytest.mark.parametrize("variant", VARIANTS)
def test_long_sequences_stay_accurate(device, variant):
    check_against_twin(device, (500, 4, 32, 100), variant=variant)


@pytest.mark.parametrize("variant", VARIANTS)
def test_gradcheck(every_device, variant):
    rnn = SlimLSTM(2, 2, bidirectional=True, variant=variant).to(every_device, torch.float64)
    names, weights = zip(*rnn.named_parameters(), strict=True)

    def run(x, h, c, *weights):
        arguments = (x, (h, c), [3, 2])
        y, state = torch.func.functional_call(
            rnn, dict(zip(names, weights, strict=True)), arguments
        )
        return y, *state

    leaves = [torch.randn(n, 2, 2).to(weights[0]).requires_grad_() for n in (3, 2, 2)]
    assert torch.autograd.gradcheck(run, (*leaves, *weights), fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_tanh_from_tiny_to_huge(every_device, dtype):
    magnitudes = torch.cat([torch.logspace(-30, 30, 61), torch.linspace(0, 21, 400)]).to(dtype)
    x = torch.cat([magnitudes, -magnitudes, torch.tensor([torch.inf, -torch.inf, torch.nan])])
    rnn = SlimLSTM(1, 1, bias=False, variant="lstm6a", dtype=dtype, device=every_device)
    torch.nn.init.ones_(rnn.weight_ih_l0)
    _, (_, c) = rnn(x.view(1, -1, 1).to(every_device))
    tolerance = 4 * torch.finfo(dtype).eps
    torch.testing.assert_close(c.flatten().cpu(), x.tanh(), rtol=tolerance, atol=0, equal_nan=True)


def test_results_repeat_bit_for_bit(device):
    torch.set_num_threads(4)
    rnn = SlimLSTM(24, 24, bidirectional=True, device=device)
    x = torch.randn(12, 12, 24, device=device, requires_grad=True)
    first, second = (with_gradients([rnn(x)[0]], [x, *rnn.parameters()]) for _ in range(2))
    assert all(map(torch.equal, first, second))
