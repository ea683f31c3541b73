import math

import pytest
import torch
from checks import assert_near, unsanitized, with_gradients
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from slr_ext import LpPool2d, lp_pool2d, reference

POWERS = [0.5, 1, 2, 2.3, 3, 4, math.inf]
LAYOUTS = {"contiguous": torch.contiguous_format, "channels-last": torch.channels_last}


def check_against_twin(device, shape, layout, *arguments, dtype=torch.float32, **options):
    x = torch.randn(shape).contiguous(memory_format=LAYOUTS[layout])

    def results(pool, leaf):
        return with_gradients([pool(leaf.requires_grad_(), *arguments, **options)], [leaf])

    actual = results(lp_pool2d, x.to(device, dtype, copy=True))
    assert_near(actual, results(reference.lp_pool2d, x.double()))
    assert all(result.is_contiguous(memory_format=LAYOUTS[layout]) for result in actual[1:])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("p", POWERS)
def test_every_norm(every_device, p, dtype, layout):
    check_against_twin(every_device, (1, 19, 4, 6), layout, p, 2, dtype=dtype)
    check_against_twin(every_device, (1, 5, 5, 7), layout, p, 2, dtype=dtype, sigma=1, tanh=True)
    check_against_twin(
        every_device, (2, 3, 6, 5), layout, p, (3, 2), (2, 1), dtype=dtype, sigma=0.8
    )


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_random_windows(device, data):
    shape = [data.draw(st.integers(1, most)) for most in (3, 11, 12, 20)]
    window = tuple(data.draw(st.integers(1, min(side, 4))) for side in shape[2:])
    torch.manual_seed(data.draw(st.integers(0, 100)))
    check_against_twin(
        device,
        shape,
        data.draw(st.sampled_from(list(LAYOUTS))),
        data.draw(st.sampled_from(POWERS)),
        window,
        data.draw(st.none() | st.tuples(st.integers(1, 5), st.integers(1, 5))),
        sigma=data.draw(st.sampled_from([None, 0.7])),
        tanh=data.draw(st.booleans()),
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("window", "stride"), [(2, 2), (3, 2), (2, 3)])
def test_large_images_are_cut_into_bands(every_cpu, layout, window, stride):
    torch.set_num_threads(3)
    check_against_twin("cpu", (2, 9, 131, 70), layout, 2, window, stride, tanh=True)


@pytest.mark.parametrize("shape", [(9, 11, 2, 2), (7, 15, 6, 10), (1, 3, 150, 70), (1, 50, 900, 6)])
def test_two_by_two_windows_on_planes(every_cpu, shape):
    torch.set_num_threads(3)
    check_against_twin("cpu", shape, "contiguous", 2, 2)
    check_against_twin("cpu", shape, "contiguous", 3, 2, dtype=torch.float64, tanh=True)


@pytest.mark.parametrize("p", POWERS)
def test_zeros_have_zero_gradient(every_device, p):
    x = torch.tensor([[[0.0, 0, 0, -3], [0, 0, 0, 0]]], device=every_device, requires_grad=True)
    y = lp_pool2d(x, p, 2)
    y.sum().backward()
    assert_near([y, x.grad], [torch.tensor([[[0.0, 3]]]), x.sign()])


@pytest.mark.parametrize(
    ("value", "p", "dtype"),
    [
        (1e20, 2, torch.float32),
        (1e-30, 2, torch.float32),
        (1e-30, 8, torch.float32),
        (-1e38, 3, torch.float32),
        (1e200, 2, torch.float64),
        (300, 2, torch.float16),
        (-2, 1, torch.float32),
        (-2, 2.3, torch.float32),
        (-2, 500, torch.float32),
        (-2, math.inf, torch.float32),
    ],
)
def test_no_overflow(every_device, value, p, dtype):
    x = torch.full((1, 2, 2), value, dtype=dtype, device=every_device, requires_grad=True)
    y = lp_pool2d(x, p, 2)
    y.backward()
    assert y.dtype == dtype
    assert y.item() == pytest.approx(abs(value) * 4 ** (1 / p), rel=1e-4, abs=0)
    slope = math.copysign(4 ** (1 / p - 1), value)
    assert x.grad.flatten().tolist() == pytest.approx([slope] * 4, rel=1e-4)


@pytest.mark.parametrize("p", POWERS)
def test_nan_and_infinity_stay_in_their_windows(every_device, p):
    x = torch.ones(1, 2, 6, device=every_device)
    x[0, 0, 0], x[0, 1, 3] = math.nan, -math.inf
    first, second, third = lp_pool2d(x, p, 2).flatten().tolist()
    assert math.isnan(first) and (second, third) == (math.inf, pytest.approx(4 ** (1 / p)))


def test_equals_torch_on_positive_values(device):
    x = torch.rand(2, 3, 7, 8, device=device)
    assert_near(LpPool2d(3, 3, 2)(x), torch.nn.LPPool2d(3, 3, 2)(x))


def test_views_empty_batches_and_autocast(device):
    wide = torch.randn(2, 6, 8, 9, device=device, requires_grad=True)
    for x in (
        wide[:, ::2, 1:, ::2],
        wide.transpose(2, 3),
        wide.permute(0, 3, 1, 2)[:, :4],
        wide[:0],
    ):
        with torch.autocast(device, torch.bfloat16):
            y = lp_pool2d(x, 2, 2)
        expected = reference.lp_pool2d(x, 2, 2)
        assert_near(*([z, *torch.autograd.grad(z.sum(), wide)] for z in (y, expected)))


def test_weights_cached_in_inference_mode_still_train(device):
    pool, x = LpPool2d(2, 3, sigma=0.123), torch.randn(1, 3, 3, device=device, requires_grad=True)
    with torch.inference_mode():
        expected = pool(x)
    assert torch.equal(with_gradients([pool(x)], [x])[0], expected)


@pytest.mark.parametrize("p", POWERS)
def test_gradcheck(device, p):
    x = torch.randn(1, 2, 4, 5, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(LpPool2d(p, 3, 1, sigma=1.0, tanh=True), x, fast_mode=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_opcheck(device, layout):
    x = torch.randn(2, 3, 4, 5, device=device).contiguous(memory_format=LAYOUTS[layout])
    options = (2.5, [2, 2], [1, 2], 1.0, True)
    y = torch.ops.slr_ext.lp_pool2d(x, *options)
    torch.library.opcheck(torch.ops.slr_ext.lp_pool2d_backward, (x, y, y, *options))
    torch.library.opcheck(torch.ops.slr_ext.lp_pool2d, (x.requires_grad_(), *options))


@unsanitized
def test_compiles_to_one_graph(device):
    torch.compiler.reset()
    pool = LpPool2d(2, 2, sigma=1.0)
    compiled = torch.compile(pool, fullgraph=True, dynamic=True)
    for side in (6, 9):
        x = torch.randn(2, 3, side, side, device=device, requires_grad=True)
        assert_near(with_gradients([compiled(x)], [x]), with_gradients([pool(x)], [x]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"p": 0}, "p must be positive"),
        ({"p": -1}, "p must be positive"),
        ({"p": math.nan}, "p must be positive"),
        ({"sigma": 0}, "sigma must be positive"),
        ({"kernel_size": 0}, "kernel_size must be"),
        ({"stride": (1, 2, 3)}, "stride must be"),
    ],
)
def test_bad_options(change, message):
    with pytest.raises(ValueError, match=message):
        LpPool2d(**{"p": 2, "kernel_size": 2, **change})


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.zeros(4, 4), r"must be \(N, C, H, W\)"),
        (torch.zeros(1, 1, 4), "no smaller than the window"),
        (torch.zeros(1, 4, 4).long(), "floating-point"),
    ],
)
def test_bad_inputs(x, message):
    with pytest.raises(ValueError, match=message):
        lp_pool2d(x, 2, 2)
