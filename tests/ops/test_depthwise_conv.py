import pytest
import torch
from checks import assert_near, unsanitized, with_gradients
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from slr_ext import depthwise_conv3d, reference


def inputs(shape, device, dtype=torch.float32):
    x = torch.randn(shape).to(device, dtype, memory_format=torch.channels_last_3d)
    return x.requires_grad_(), torch.randn(shape[1], 1, 3, 3, 3).to(x).requires_grad_()


def check_against_twin(x, weight, stride):
    exact = [tensor.detach().cpu().double().requires_grad_() for tensor in (x, weight)]
    actual = with_gradients([depthwise_conv3d(x, weight, stride)], [x, weight])
    assert_near(actual, with_gradients([reference.depthwise_conv3d(*exact, stride)], exact))
    assert actual[0].is_contiguous(memory_format=torch.channels_last_3d)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("shape", [(2, 19, 3, 4, 10), (1, 2, 1, 3, 21), (2, 1, 2, 1, 1)], ids=str)
def test_every_tile(every_device, shape, stride, dtype):
    check_against_twin(*inputs(shape, every_device, dtype), stride)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_random_shapes_and_layouts(device, data):
    torch.manual_seed(data.draw(st.integers(0, 100)))
    x, weight = inputs([data.draw(st.integers(1, most)) for most in (2, 18, 4, 5, 15)], device)
    views = [x, x.contiguous(), x.transpose(3, 4), x[..., ::2]]
    check_against_twin(data.draw(st.sampled_from(views)), weight, data.draw(st.integers(1, 2)))


@pytest.mark.parametrize("stride", [1, 2])
def test_threads_share_the_rows_and_change_no_bit(every_cpu, stride):
    x, weight = inputs((2, 16, 5, 23, 26), "cpu")
    alone, shared = (
        torch.set_num_threads(threads)
        or with_gradients([depthwise_conv3d(x, weight, stride)], [x, weight])
        for threads in (1, 3)
    )
    assert all(map(torch.equal, alone, shared))
    check_against_twin(x, weight, stride)


def test_nan_stays_in_its_clip_and_window(every_device):
    x = torch.zeros(2, 3, 4, 5, 9, device=every_device)
    x[0, 1, 3, 4, 8] = torch.nan
    y = depthwise_conv3d(x, torch.ones(3, 1, 3, 3, 3, device=every_device))
    assert y.isnan().sum() == 8 and y[0, 1, 2:, 3:, 7:].isnan().all()


@pytest.mark.parametrize("shape", [(0, 3, 2, 4, 4), (2, 3, 0, 4, 4), (1, 3, 2, 4, 0)], ids=str)
def test_empty_inputs(device, shape):
    x, weight = inputs(shape, device)
    depthwise_conv3d(x, weight).sum().backward()
    assert x.grad.shape == shape and not weight.grad.any()


def test_half_types_are_computed_in_float32(device):
    x, weight = inputs((1, 8, 3, 4, 4), device)
    with torch.autocast(device, torch.bfloat16):
        y = depthwise_conv3d(x.bfloat16(), weight)
    y.sum().backward()
    assert y.dtype == torch.bfloat16 and weight.grad.dtype == torch.float32
    assert_near(y.float(), depthwise_conv3d(x, weight), 1e-2)


def test_opcheck(device):
    x, weight = inputs((2, 3, 2, 4, 5), device)
    dy = depthwise_conv3d(x, weight, 2).detach()
    backward = torch.ops.slr_ext.depthwise_conv3d_backward
    torch.library.opcheck(backward, (x.detach(), weight.detach(), dy, 2))
    torch.library.opcheck(torch.ops.slr_ext.depthwise_conv3d, (x, weight, 2))
    with pytest.raises(ValueError, match="y must"):
        backward(x.detach(), weight.detach(), dy, 1)


@unsanitized
def test_compiles_to_one_graph(device):
    torch.compiler.reset()
    leaves = inputs((2, 3, 2, 4, 5), device)
    calls = torch.compile(depthwise_conv3d, fullgraph=True, backend="aot_eager"), depthwise_conv3d
    assert_near(*(with_gradients([call(*leaves, 2)], leaves) for call in calls))


@pytest.mark.parametrize(
    ("x", "weight", "stride", "message"),
    [
        (torch.zeros(2, 3, 4, 4), torch.zeros(3, 1, 3, 3, 3), 1, r"\(N, C, T, H, W\)"),
        (torch.zeros(1, 3, 2, 4, 4), torch.zeros(3, 1, 5, 5, 5), 1, r"\(C, 1, 3, 3, 3\)"),
        (torch.zeros(1, 3, 2, 4, 4), torch.zeros(3, 1, 3, 3, 3), 0, "1 or 2"),
        (torch.zeros(1, 3, 2, 4, 4), torch.zeros(3, 1, 3, 3, 3).double(), 1, "the weight must"),
        (torch.zeros(1, 3, 2, 4, 4).long(), torch.zeros(3, 1, 3, 3, 3), 1, "floating-point"),
    ],
)
def test_bad_inputs(x, weight, stride, message):
    with pytest.raises(ValueError, match=message):
        depthwise_conv3d(x, weight, stride)
