"""What holds for every op: wrong arguments, threads, forked workers, and repeating exactly."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy

import pytest
import torch
from checks import unsanitized, with_gradients
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_unflatten

import slr_ext


def every_op(device, scale=1):
    """A function that runs each public op, forward and backward, and returns all results."""
    torch.manual_seed(0)
    shapes = (
        (3, 9 * scale, 5 * scale),
        (2, 3 * scale, 6, 7 * scale),
        (1, 3 * scale, 2, 4, 7 * scale),
    )
    x, images, video = (torch.randn(shape, device=device, requires_grad=True) for shape in shapes)
    taps = torch.randn(3 * scale, 1, 3, 3, 3, device=device, requires_grad=True)
    rnn = slr_ext.SlimLSTM(
        5 * scale, 4 * scale, batch_first=True, bidirectional=True, device=device
    )
    unit = slr_ext.MultiScaleTemporalConv(5 * scale, (1, 3), device=device)
    hmm = slr_ext.GaussianHMM(5 * scale, 2, 3).to(device)
    lengths, targets = torch.tensor([9, 4, 6]) * scale, [[1, 2], [3], [2, 2]]

    def run():
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        outputs = [
            rnn(x, (x.new_ones(2, 3, 4 * scale),) * 2, lengths)[0],
            rnn(packed)[0].data,
            deepcopy(unit)(x, lengths)[0],
            slr_ext.ctc_loss(x, targets, lengths),
            slr_ext.lp_pool2d(images, 2.5, 2, sigma=1.0),
            slr_ext.depthwise_conv3d(video, taps, 2),
        ]
        results = with_gradients(outputs, [x, images, video, taps, *rnn.parameters()])
        fitted, frames = deepcopy(hmm), x.detach()
        fitted.fit(frames, lengths, torch.tensor([0, 1, 0]), iterations=1)
        found = slr_ext.ctc_beam_search(frames.log_softmax(-1), lengths)
        spans = slr_ext.ctc_align(frames, targets, lengths)
        scores = [own[0].score for own in found] + [own[0].confidence for own in spans]
        return [
            *(result.detach() for result in results),
            fitted(frames, lengths),
            torch.tensor(scores),
        ]

    return run


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        if op.namespace == "slr_ext":
            self.calls.setdefault(op.name(), []).append((op, arguments))
        return op(*arguments, **(options or {}))


OPS = sorted(name for name in torch._C._dispatch_get_all_op_names() if name.startswith("slr_ext::"))
NUMBERS = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 50, 2**31, 2**63 - 1]


def wrong_versions(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return NUMBERS
    if isinstance(value, float):
        return [0.0, -1.0, 1e-300, 1e300, torch.inf, torch.nan]
    if isinstance(value, str):
        return ["", "lstm3", "lstm11", "relu", "sum", "none"]
    if isinstance(value, torch.dtype):
        return [torch.int8, torch.float16, torch.float64]
    if not isinstance(value, torch.Tensor):
        return [torch.zeros(3, dtype=torch.long), torch.zeros(2, 3, 4), 1.0]
    value = value.detach()
    versions = [None, value[None], value.flatten(), value.flatten()[:1].sum(), value.to("meta")]
    versions += [value.to(dtype) for dtype in (torch.bool, torch.int32, torch.int64, torch.float16)]
    versions += [value.float(), value.double(), value.clone().to_sparse()]
    for axis, size in enumerate(value.shape):
        versions += [value.narrow(axis, 0, size // 2), value.narrow(axis, 0, 0)]
        versions += [torch.cat([value, value], axis), value.transpose(0, axis)]
        versions += [value.narrow(axis, 0, 1).expand(value.shape)] if size else []
    extremes = [torch.nan, torch.inf, -torch.inf, 1e38] if value.is_floating_point() else NUMBERS
    return versions + [torch.full_like(value, extreme) for extreme in extremes]


@pytest.fixture
def calls(device):
    with Recorder() as recorder:
        every_op(device)()
    return recorder.calls


def call_quietly(op, leaves, layout):
    with suppress(Exception):
        op(*tree_unflatten(leaves, layout))


def test_no_wrong_argument_ends_the_process_or_spoils_later_calls(device, calls):
    """Under the sanitizers, this also shows that none reads out of bounds."""
    assert sorted(calls) == OPS
    before = every_op(device)()
    for op, arguments in (call for own in calls.values() for call in own[:2]):
        leaves, layout = tree_flatten(arguments)
        for at, leaf in enumerate(leaves):
            for wrong in wrong_versions(leaf):
                call_quietly(op, [*leaves[:at], wrong, *leaves[at + 1 :]], layout)
    torch.testing.assert_close(every_op(device)(), before, rtol=0, atol=0)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_nor_do_several_at_once(calls, data):
    own = calls[data.draw(st.sampled_from(OPS))]
    op, arguments = own[data.draw(st.integers(0, len(own) - 1))]
    leaves, layout = tree_flatten(arguments)
    given_ones = [leaf.clone() for leaf in leaves if isinstance(leaf, torch.Tensor)]
    wrong = list(leaves)
    for at in data.draw(st.sets(st.integers(0, len(leaves) - 1), min_size=2, max_size=4)):
        versions = wrong_versions(leaves[at])
        wrong[at] = versions[data.draw(st.integers(0, len(versions) - 1))]
    call_quietly(op, wrong, layout)
    kept = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    torch.testing.assert_close(kept, given_ones, rtol=0, atol=0, equal_nan=True)


@unsanitized
def test_results_repeat_exactly_from_several_threads_at_once(device):
    torch.set_num_threads(3)
    run = every_op(device, scale=12)
    expected = run()
    with ThreadPoolExecutor(4, initializer=torch.set_num_threads, initargs=(3,)) as pool:
        for result in [pool.submit(run) for _ in range(8)]:
            torch.testing.assert_close(result.result(), expected, rtol=0, atol=0)


@unsanitized
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_ops_run_in_forked_data_loader_workers():
    torch.set_num_threads(2)
    run = every_op("cpu", scale=12)
    expected = run()  # which starts the OpenMP threads that a fork leaves behind
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}
    for result in torch.utils.data.DataLoader(range(2), collate_fn=lambda _: run(), **options):
        torch.testing.assert_close(result, expected, rtol=1e-3, atol=1e-3)
