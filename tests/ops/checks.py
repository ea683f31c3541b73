import pytest
import torch

from slr_ext._native import native

TOLERANCE = {torch.float32: 2e-5, torch.float64: 1e-11}

unsanitized = pytest.mark.skipif(native.cuda_on_host, reason="too slow under the sanitizers")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def assert_near(actual, expected, tolerance=None):
    """Compares tensors, or lists of them, by relative norm."""
    if not isinstance(actual, torch.Tensor):
        for one, other in zip(actual, expected, strict=True):
            assert_near(one, other, tolerance)
        return
    assert actual.shape == expected.shape
    tolerance = tolerance or TOLERANCE[actual.dtype]
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    assert (actual - expected).norm() <= tolerance * (expected.norm() + 1e-3)


def with_gradients(outputs, inputs):
    """The outputs, then the gradients of a fixed random weighting of them."""
    generator = torch.Generator().manual_seed(1)
    weights = [torch.randn(output.shape, generator=generator).to(output) for output in outputs]
    return [*outputs, *torch.autograd.grad(outputs, inputs, weights)]
