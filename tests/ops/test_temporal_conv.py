import copy

import pytest
import torch
from checks import assert_near, unsanitized, with_gradients
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch import nn

from slr_ext import MultiScaleTemporalConv, reference
from slr_ext.temporal_conv import conv


def used_unit(*arguments, **options):
    """A unit whose batch norms are no longer the identity."""
    unit = MultiScaleTemporalConv(*arguments, **options)
    for norm in (unit.branch_norm, unit.merge_norm):
        nn.init.uniform_(norm.weight, -1, 2), nn.init.uniform_(norm.running_var, 0.5, 2)
        nn.init.normal_(norm.bias, std=0.3), nn.init.normal_(norm.running_mean, std=0.3)
    return unit


def check_against_twin(device, shape, lengths=None, sizes=(3, 5, 7, 9), training=True, dtype=None):
    unit = used_unit(shape[2], sizes, dtype=dtype).train(training)
    x = torch.randn(shape)
    if lengths is not None:
        lengths = torch.tensor(lengths)
        x[torch.arange(shape[1]) >= lengths[:, None]] = torch.nan

    def results(run, module):
        leaf = x.to(module.merge, copy=True).requires_grad_()
        y, halved = run(module, leaf, lengths)
        counts = [buffer.to(y.dtype) for buffer in (halved, *module.buffers())]
        return with_gradients([y], [leaf, *module.parameters()]) + counts

    expected = results(reference.temporal_conv, copy.deepcopy(unit).double())
    actual = results(MultiScaleTemporalConv.__call__, unit.to(device))
    assert_near(actual, expected, 1e-9 if dtype == torch.float64 else 1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("lengths", [None, [35, 0, 8]], ids=str)
def test_equals_the_twin(every_device, lengths, training, dtype):
    check_against_twin(every_device, (3, 35, 11), lengths, training=training, dtype=dtype)


@pytest.mark.parametrize("lengths", [None, [601, 0, 7, 600, 333]], ids=str)
def test_inference_in_groups_equals_the_whole_batch(lengths):
    unit, x = used_unit(3).eval(), torch.randn(5, 601, 3)
    whole = unit(x, lengths)
    with torch.no_grad():
        assert unit._groups(x, None) == 2
        torch.testing.assert_close(unit(x, lengths), whole, atol=1e-4, rtol=1e-4)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_random_units(device, data):
    batch, steps, channels = (data.draw(st.integers(*span)) for span in ((1, 3), (9, 30), (1, 20)))
    torch.manual_seed(data.draw(st.integers(0, 100)))
    lengths = st.lists(st.integers(0, steps), min_size=batch - 1, max_size=batch - 1)
    check_against_twin(
        device,
        (batch, steps, channels),
        [9, *data.draw(lengths)],
        data.draw(st.lists(st.sampled_from([1, 3, 5, 11, 31]), min_size=1, max_size=3)),
        data.draw(st.booleans()),
        torch.float64,
    )


def check_convolution(shape, outputs, taps):
    """Without the ReLU, whose flips would hide or exaggerate a loss of digits."""
    x, weight = torch.randn(shape), torch.randn(outputs, taps, shape[2])
    ours = [x.requires_grad_(), weight.requires_grad_()]
    theirs = [leaf.detach().double().requires_grad_() for leaf in ours]
    expected = nn.functional.conv1d(theirs[0].mT, theirs[1].mT, padding="same").mT
    actual = conv.temporal_conv(x, None, x.dtype, [weight])
    assert_near(with_gradients([actual], ours), with_gradients([expected], theirs))


@pytest.mark.parametrize("tile", [1, 2, 4, 6, 12, 24])
@pytest.mark.parametrize("taps", [3, 5, 9, 21])
def test_every_algorithm_keeps_its_digits(monkeypatch, taps, tile):
    monkeypatch.setattr(conv, "best_outputs", lambda *_: tile)
    check_convolution((2, 50, 9), 7, taps)


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize(("shape", "outputs"), [((2, 9, 300), 150), ((700, 3, 20), 70)])
@pytest.mark.parametrize("taps", [1, 3])
def test_blocks_and_threads(every_cpu, taps, shape, outputs, threads):
    torch.set_num_threads(threads)
    check_convolution(shape, outputs, taps)


def test_an_item_is_the_same_alone_and_in_a_padded_batch(device):
    unit = used_unit(6, device=device).eval()
    x = torch.randn(2, 10, 6, device=device)
    x[0, 3:] = x[1, 7:] = torch.nan
    y, lengths = unit(x, [3, 7])
    assert y.shape == (2, 5, 6) and lengths.tolist() == [2, 4]
    for item, length in enumerate([3, 7]):
        assert_near(y[item, : lengths[item]], unit(x[item, None, :length])[0][0])
        assert not y[item, lengths[item] :].any()


def test_statistics_of_inputs_far_from_zero(device):
    unit = MultiScaleTemporalConv(2, [1], device=device)
    x = torch.randn(2, 200, 2, device=device) + 1000
    expected = reference.temporal_conv(copy.deepcopy(unit).double(), x.double())[0]
    assert_near(unit(x)[0], expected, 1e-3)


@pytest.mark.parametrize(("batch", "steps"), [(0, 4), (2, 0), (1, 1)])
def test_too_few_frames_leave_the_statistics_alone(device, batch, steps):
    unit = MultiScaleTemporalConv(3, device=device)
    y, _ = unit(torch.randn(batch, steps, 3, device=device, requires_grad=True))
    y.sum().backward()
    assert y.shape == (batch, (steps + 1) // 2, 3)
    assert not any(parameter.grad.any() for parameter in unit.parameters())
    assert not unit.branch_norm.running_mean.any() and (unit.merge_norm.running_var == 1).all()


def test_views_and_changed_weights(device):
    unit = used_unit(4, device=device).eval()
    x = torch.randn(8, 9, 2, device=device).permute(2, 1, 0)[..., ::2]
    for _ in range(2):
        with torch.no_grad():
            assert_near(unit(x)[0], reference.temporal_conv(unit, x)[0])
        unit.branches[1].data.mul_(2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("how", ["autocast", "cast"])
def test_half_types(device, dtype, how):
    unit, x = used_unit(8, device=device), torch.randn(2, 20, 8, device=device, requires_grad=True)
    expected = with_gradients([unit(x, [20, 9])[0]], [x, unit.merge])
    if how == "cast":
        unit, x = unit.to(dtype), x.to(dtype)
    with torch.autocast(device, dtype, enabled=how == "autocast"):
        actual = with_gradients([unit(x, [20, 9])[0]], [x, unit.merge])
    assert [tensor.dtype for tensor in actual] == [dtype, x.dtype, x.dtype]
    assert_near(actual[0], expected[0], 3 * torch.finfo(dtype).eps)
    assert_near(actual[1:], expected[1:], 0.2)  # a rounding can flip a ReLU


@pytest.mark.parametrize("training", [True, False])
def test_gradcheck(device, training):
    unit = used_unit(2, (3, 5), device=device, dtype=torch.float64).train(training)
    names, weights = zip(*unit.named_parameters(), strict=True)

    def run(x, *weights):
        parameters = dict(zip(names, weights, strict=True))
        return torch.func.functional_call(unit, parameters, (x, [7, 4]))[0]

    x = torch.randn(2, 7, 2).to(unit.merge).requires_grad_()
    assert torch.autograd.gradcheck(run, (x, *weights), fast_mode=True)


def test_opcheck(device):
    ops, lengths = torch.ops.slr_ext, torch.tensor([5, 2])
    x, *weights = (torch.randn(size, device=device) for size in ((2, 5, 3), (2, 3, 3), (1, 5, 3)))
    statistics = torch.rand(4, 3, device=device).unbind()
    torch.library.opcheck(ops.frame_moments, (x, lengths))
    torch.library.opcheck(ops.norm_relu_backward, (x, x, lengths, *statistics, True))
    torch.library.opcheck(ops.temporal_conv_backward, (x, True, x, lengths, x.dtype, weights))
    x.requires_grad_()
    torch.library.opcheck(ops.norm_relu, (x, lengths, *statistics, False, 2))
    weights = [weight.requires_grad_() for weight in weights]
    torch.library.opcheck(ops.temporal_conv, (x, lengths, x.dtype, weights))


@unsanitized
def test_compiles_to_one_graph(device):
    torch.compiler.reset()
    unit = used_unit(4, (3, 5), device=device)
    twin = copy.deepcopy(unit)
    compiled = torch.compile(twin, fullgraph=True, dynamic=True)
    for steps in (9, 12):
        x, lengths = torch.randn(2, steps, 4, device=device), torch.tensor([steps, 3])
        assert_near(
            *(
                [*with_gradients([run(x, lengths)[0]], [own.merge]), own.merge_norm.running_var]
                for run, own in ((compiled, twin), (unit, unit))
            )
        )


def test_results_repeat_bit_for_bit(device):
    torch.set_num_threads(4)
    unit, x = used_unit(24, device=device), torch.randn(3, 40, 24, device=device)
    first, second = (with_gradients([unit(x)[0]], list(unit.parameters())) for _ in range(2))
    assert all(map(torch.equal, first, second))


@pytest.mark.parametrize("arguments", [(0,), (4, ()), (4, (3, 4)), (4, (-1,)), (4, (1001,))])
def test_bad_options(arguments):
    with pytest.raises(ValueError, match=r"channels must|kernel_sizes must"):
        MultiScaleTemporalConv(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.zeros(2, 5, 3),), r"must be \(batch, time, 4\)"),
        ((torch.zeros(2, 5, 4).double(),), "float64 but the weights"),
        ((torch.zeros(2, 5, 4), [5, 6]), "from 0 to 5"),
        ((torch.zeros(2, 5, 4), [5]), "lengths must have shape"),
    ],
)
def test_bad_inputs(arguments, message):
    with pytest.raises(ValueError, match=message):
        MultiScaleTemporalConv(4)(*arguments)
