"""Over 2**31 elements, of which only the last item's are written, and so take memory."""

import mmap
import sys
from math import prod

import pytest
import torch
from checks import unsanitized

import slr_ext

SHAPE = 2**11 + 1, 2**10, 2**10


def lstm(x):
    torch.manual_seed(0)
    return slr_ext.SlimLSTM(SHAPE[2], 1, batch_first=True, variant="lstm3")(x)[0]


def loss(x):
    return slr_ext.ctc_loss(x, [[1, 2]] * len(x), [5] * len(x), reduction="none")


@unsanitized
@pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's shared page of zeros")
@pytest.mark.parametrize("op", [lstm, loss, lambda x: slr_ext.lp_pool2d(x, 2, 1, 256)])
@torch.no_grad()
def test_the_last_item_gives_what_it_does_alone(op):
    zeros = mmap.mmap(-1, 4 * prod(SHAPE), mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    x = torch.frombuffer(zeros, dtype=torch.float32).view(SHAPE)
    last = x[-1:].normal_().clone()
    torch.testing.assert_close(op(x)[-1:], op(last), rtol=1e-4, atol=1e-4)
