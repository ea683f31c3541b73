"""SlimLSTM as a drop-in for nn.LSTM, and as a citizen of PyTorch."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from checks import assert_near, needs_gpu, unsanitized, with_gradients
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from slr_ext import VARIANTS, SlimLSTM, reference


def flat(result):
    y, (h, c) = result
    return [y.data if isinstance(y, PackedSequence) else y, h, c]


def test_parameter_counts_are_the_papers():
    counts = [sum(p.numel() for p in SlimLSTM(28, 100, variant=v).parameters()) for v in VARIANTS]
    assert counts == [100 * n for n in (516, 432, 429, 132, 132, 135, 130, 131, 129, 30, 33, 36)]


@pytest.mark.parametrize("form", ["padded", "unbatched", "packed", "packed unsorted"])
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("bias", [False, True])
def test_matches_nn_lstm(device, form, batch_first, bias):
    lstm = nn.LSTM(5, 7, 2, bias, batch_first, bidirectional=True).to(device)
    x = torch.randn(4, 4, 5, device=device, requires_grad=True)
    hx = torch.randn(2, 4, 4, 7, device=device, requires_grad=True)

    def results(rnn):
        given, state = (x[0], hx[:, :, 0]) if form == "unbatched" else (x, hx)
        if form.startswith("packed"):
            lengths = [4, 3, 3, 1] if form == "packed" else [1, 4, 2, 3]
            given = pack_padded_sequence(x, lengths, batch_first, enforce_sorted=form == "packed")
        outputs = flat(rnn(given, tuple(part.contiguous() for part in state)))
        return with_gradients(outputs, [x, hx, rnn.weight_ih_l0, rnn.weight_hh_l1_reverse])

    assert_near(results(SlimLSTM.from_torch(lstm)), results(lstm))


def test_nn_lstm_state_loads_inside_a_model():
    theirs, ours = nn.Sequential(nn.LSTM(3, 4, 2)), nn.Sequential(SlimLSTM(3, 4, 2))
    state = theirs.state_dict()
    ours.load_state_dict(state)
    x = torch.randn(5, 2, 3)
    assert_near(flat(ours(x)), flat(theirs(x)))
    assert "0.bias_ih_l0" in state


def test_from_torch_keeps_mode_type_and_frozen_weights():
    lstm = nn.LSTM(3, 4, 2, dropout=0.5).double().eval()
    lstm.weight_hh_l0.requires_grad_(False)
    slim = SlimLSTM.from_torch(lstm)
    assert (slim.training, slim.dropout, slim.bias_l0.dtype) == (False, 0.5, torch.float64)
    assert [name for name, p in slim.named_parameters() if not p.requires_grad] == ["weight_hh_l0"]


@pytest.mark.parametrize("variant", ["lstm", "lstm3", "lstm11"])
def test_nan_padding_reaches_nothing(device, variant):
    rnn = SlimLSTM(3, 5, 2, bidirectional=True, variant=variant, device=device)
    clips = [torch.randn(length, 3, device=device, requires_grad=True) for length in (3, 7)]
    x = torch.stack(
        [nn.functional.pad(c, (0, 0, 0, 10 - len(c)), value=torch.nan) for c in clips], 1
    )
    leaves = [*clips, *rnn.parameters()]

    y, (h, c) = rnn(x, lengths=torch.tensor([3, 7]))
    alone = [flat(rnn(clip)) for clip in clips]

    assert y.shape == (10, 2, 10)
    for item, clip in enumerate(clips):
        assert_near([y[: len(clip), item], h[:, item], c[:, item]], alone[item])
        assert not y[len(clip) :, item].any()
    assert_near(
        torch.autograd.grad(y.sum() + h.sum() + c.sum(), leaves),
        torch.autograd.grad(sum(part.sum() for parts in alone for part in parts), leaves),
    )


def test_packed_output_unpacks_to_the_padded_one(device):
    rnn = SlimLSTM(3, 5, bidirectional=True, variant="lstm10", device=device)
    x, lengths = torch.randn(6, 3, 3, device=device), [2, 6, 4]
    packed, state = rnn(pack_padded_sequence(x, lengths, enforce_sorted=False))
    assert_near([pad_packed_sequence(packed)[0], *state], flat(rnn(x, lengths=lengths)))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("batch_first", [False, True])
def test_steps_give_the_whole_sequence(device, variant, batch_first):
    rnn = SlimLSTM(3, 5, 2, batch_first=batch_first, variant=variant, device=device)
    x, state, outputs = torch.randn(4, 4, 3, device=device), None, []
    with torch.no_grad():
        for frame in x.unbind(int(batch_first)):
            output, state = rnn.step(frame, state)
            outputs.append(output)
        assert_near([torch.stack(outputs, int(batch_first)), *state], flat(rnn(x)))
        assert_near(rnn.step(x[0, 0])[0], outputs[0][0])


@pytest.mark.parametrize("stride", [1, 2])
def test_inference_from_a_state(device, stride):
    rnn = SlimLSTM(3, 4, batch_first=True, bidirectional=True, device=device)
    x, hx = torch.randn(3, 4, 3, device=device), torch.randn(2, 2, 3, 4, device=device)
    arguments = x[::stride], tuple(hx[:, :, ::stride])
    with torch.inference_mode():
        assert_near(flat(rnn(*arguments)), flat(reference.slim_lstm(rnn, *arguments)))


def test_dropout_acts_between_layers_in_training_only():
    rnn, x = SlimLSTM(3, 8, 2, dropout=0.5), torch.randn(5, 2, 3)
    dropped = flat(rnn(x))
    torch.manual_seed(1)
    seeded = flat(rnn(x))
    torch.manual_seed(1)
    assert_near(seeded, flat(reference.slim_lstm(rnn, x)))
    kept = flat(rnn.eval()(x))
    assert torch.equal(dropped[1][0], kept[1][0]) and not torch.equal(dropped[1][1], kept[1][1])
    assert dropped[0].all()


def test_views_and_broadcast_gradients(device):
    rnn = SlimLSTM(3, 4, device=device)
    rnn.weight_hh_l0.data = rnn.weight_hh_l0.data.T.contiguous().T
    wide = torch.randn(5, 6, 8, device=device, requires_grad=True)
    x, hx = wide[:, ::3, 1:7:2], (wide[:1, :2, ::2], wide[1:2, :1, :4].expand(1, 2, 4))
    results = [flat(rnn(x, hx)), flat(reference.slim_lstm(rnn, x, hx))]
    assert_near(
        *(r + list(torch.autograd.grad(r[0].sum(), [wide, *rnn.parameters()])) for r in results)
    )


@pytest.mark.parametrize("variant", ["lstm", "lstm11"])
@pytest.mark.parametrize(("steps", "batch"), [(4, 0), (0, 2)])
def test_empty_input(device, variant, steps, batch):
    rnn = SlimLSTM(3, 4, bidirectional=True, variant=variant, device=device)
    hx = torch.randn(2, 2, batch, 4, device=device)
    y, (h, c) = rnn(torch.zeros(steps, batch, 3, device=device, requires_grad=True), tuple(hx))
    (y.sum() + h.sum()).backward()
    assert y.shape == (steps, batch, 8) and torch.equal(torch.stack([h, c]), hx)
    assert not any(parameter.grad.any() for parameter in rnn.parameters())


@unsanitized
@pytest.mark.parametrize("shape", [(65536, 1), (1, 65536), (2, 65537)])
def test_very_long_and_very_wide(device, shape):
    lstm, x = nn.LSTM(2, 3).double(), torch.randn(*shape, 2, dtype=torch.float64)
    rnn = SlimLSTM.from_torch(lstm).to(device)
    with torch.no_grad():
        assert_near(flat(rnn(x.to(device))), flat(lstm(x)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("how", ["autocast", "cast"])
def test_half_types(device, dtype, how):
    rnn = SlimLSTM(6, 8, 2, bidirectional=True, device=device)
    x = torch.randn(20, 2, 6, device=device, requires_grad=True)
    expected = with_gradients(flat(rnn(x, lengths=[20, 9])), [x, *rnn.parameters()])
    if how == "cast":
        rnn, x = rnn.to(dtype), x.to(dtype)
    with torch.autocast(device, dtype, enabled=how == "autocast"):
        outputs = flat(rnn(x, lengths=[20, 9]))
        actual = with_gradients(outputs, [x, *rnn.parameters()])
    assert [tensor.dtype for tensor in actual] == [dtype] * 3 + [x.dtype] * (len(actual) - 3)
    assert_near(actual, expected, 3 * torch.finfo(dtype).eps)


def test_autocast_accumulates_in_float32(device):
    rnn = SlimLSTM(1, 1, bias=False, variant="lstm6a", activation="relu", forget=0.999).to(device)
    nn.init.ones_(rnn.weight_ih_l0), nn.init.zeros_(rnn.weight_diag_l0)
    with torch.autocast(device, torch.bfloat16):
        _, (_, c) = rnn(torch.ones(2000, 1, 1, device=device))
    assert c.item() == pytest.approx((1 - 0.999**2000) / 0.001, rel=0.005)


def test_changed_weights_take_effect(device):
    rnn, x = SlimLSTM(3, 4, device=device), torch.randn(9, 2, 3, device=device)
    changes = [
        lambda: (rnn(x)[0].sum().backward(), torch.optim.SGD(rnn.parameters(), 1).step()),
        lambda: rnn.load_state_dict(SlimLSTM(3, 4).state_dict()),
        lambda: rnn.weight_hh_l0.data.mul_(2),
    ]
    for change in changes:
        change()
        with torch.no_grad():
            assert_near(flat(rnn(x)), flat(reference.slim_lstm(rnn, x)))


def test_copies_and_parametrizations():
    rnn, x = SlimLSTM(3, 4, variant="lstm5"), torch.randn(5, 2, 3)
    normed = nn.utils.parametrizations.weight_norm(copy.deepcopy(rnn), "weight_hh_l0")
    assert_near(flat(normed(x)), flat(rnn(x)))
    assert SlimLSTM(3, 4, device="meta")(x.to("meta"))[0].shape == (5, 2, 4)


def test_python_threads(device):
    rnn = SlimLSTM(16, 32, bidirectional=True, device=device)
    inputs = torch.randn(6, 20, 3, 16, device=device).unbind()

    def run(x):
        return with_gradients([rnn(x)[0]], list(rnn.parameters()))

    with ThreadPoolExecutor(3) as pool:
        assert_near(list(pool.map(run, inputs)), list(map(run, inputs)))


@pytest.mark.parametrize("variant", ["lstm", "lstm4", "lstm6a"])
@pytest.mark.parametrize("packed", [False, True])
def test_opcheck(device, variant, packed):
    rnn = SlimLSTM(3, 4, bidirectional=True, variant=variant, device=device)
    x = torch.randn((7, 3) if packed else (4, 2, 3), device=device, requires_grad=True)
    h0, c0 = (torch.randn(2, 2, 4, device=device, requires_grad=True) for _ in range(2))
    sizes = (None, torch.tensor([2, 2, 2, 1])) if packed else (torch.tensor([4, 2]), None)
    layer = (x, h0, c0, *sizes, variant, "tanh", 0.5, False, 2, True, list(rnn.parameters()))
    torch.library.opcheck(torch.ops.slr_ext.slim_lstm, layer)

    layer = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, layer)
    y, h, c, saved = torch.ops.slr_ext.slim_lstm(*layer)
    torch.library.opcheck(torch.ops.slr_ext.slim_lstm_backward, (y, saved, y, h, c, True, *layer))


@unsanitized
@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_to_one_graph(device, dynamic):
    torch.compiler.reset()
    rnn = SlimLSTM(3, 4, 2, bidirectional=True, variant="lstm5", device=device)
    compiled = torch.compile(rnn, fullgraph=True, dynamic=dynamic)
    for steps in (5, 7)[: 1 + dynamic]:
        x = torch.randn(steps, 2, 3, device=device, requires_grad=True)
        lengths, leaves = torch.tensor([steps, 2]), [x, *rnn.parameters()]
        assert_near(*(with_gradients(flat(f(x, None, lengths)), leaves) for f in (compiled, rnn)))
    with torch.no_grad():
        assert_near(flat(compiled(x)), flat(rnn(x)))


@unsanitized
def test_packed_input_compiles(device):
    torch.compiler.reset()
    rnn = SlimLSTM(3, 4, device=device)
    x = pack_padded_sequence(torch.randn(5, 3, 3, device=device), [2, 5, 3], enforce_sorted=False)
    compiled = torch.compile(rnn, fullgraph=True, backend="aot_eager")
    assert_near(*(with_gradients(flat(f(x)), list(rnn.parameters())) for f in (compiled, rnn)))


def test_higher_derivatives_are_refused():
    rnn, x = SlimLSTM(3, 4), torch.randn(5, 2, 3, requires_grad=True)
    (gradient,) = torch.autograd.grad(rnn(x)[0].sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="double backward"):
        gradient.square().sum().backward()
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda x: rnn(x)[0], (x,), (x,))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "gru"}, "unknown variant 'gru'"),
        ({"activation": "gelu"}, "unknown activation"),
        ({"variant": "lstm6", "forget": 1.0}, "strictly between"),
        ({"variant": "lstm6", "forget": float("nan")}, "strictly between"),
        ({"forget": 0.5}, "learns its forget gate"),
        ({"num_layers": 0}, "at least 1"),
        ({"dropout": 2}, "dropout"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        SlimLSTM(3, 4, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input": torch.zeros(5, 2, 9)}, r"then \(3,\) for features"),
        ({"input": torch.zeros(1, 5, 2, 3)}, r"then \(3,\) for features"),
        ({"input": torch.zeros(5, 2, 3).double()}, "float64 but the weights are torch.float32"),
        ({"hx": (torch.zeros(2, 2, 4),) * 2}, r"must both be \(1, batch, 4\)"),
        ({"hx": (torch.zeros(1, 3, 4),) * 2}, r"h0 must have shape \(1, 2, 4\)"),
        ({"lengths": [5, 6]}, "from 0 to 5, but item 1 has 6"),
        ({"lengths": [-1, 2]}, "item 0 has -1"),
        ({"lengths": [5]}, "lengths must have shape"),
        ({"lengths": [2.5, 1]}, "integers"),
        ({"input": PackedSequence(torch.zeros(5, 3), torch.tensor([2, 3]))}, "never rise"),
        ({"input": PackedSequence(torch.zeros(5, 3), torch.tensor([4, 4]))}, "sum to"),
    ],
)
@pytest.mark.parametrize("grad", [False, True])
def test_bad_inputs(change, message, grad):
    with torch.set_grad_enabled(grad), pytest.raises(ValueError, match=message):
        SlimLSTM(3, 4)(**{"input": torch.zeros(5, 2, 3), **change})


PEAK_MEMORY = """
import re, sys, torch, slr_ext
def kilobytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
rnn = (slr_ext.SlimLSTM if sys.argv[1] == "slim" else torch.nn.LSTM)(32, 128)
def run(x):
    with torch.set_grad_enabled(sys.argv[2] == "train"):
        y = rnn(x)[0]
        if y.requires_grad:
            y.sum().backward()
x = torch.randn(2048, 32, 32)
run(x[:2])
before = kilobytes("VmRSS")
run(x)
print((kilobytes("VmHWM") - before) / 1024)
"""


@unsanitized
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory():
    def megabytes(*arguments):
        return float(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *arguments]))

    output = 2048 * 32 * 128 * 4 / 2**20
    assert megabytes("slim", "infer") < output + 4
    assert megabytes("slim", "train") < megabytes("torch", "train")


@needs_gpu
@pytest.mark.parametrize("hidden", [32, 200])
def test_cuda_graph_and_side_stream(hidden):
    rnn = SlimLSTM(8, hidden, bidirectional=True, device="cuda")
    x, lengths = torch.randn(9, 3, 8, device="cuda"), torch.tensor([9, 4, 6], device="cuda")

    def run():
        y = rnn(x, lengths=lengths)[0]
        return [y.detach(), *torch.autograd.grad(y.sum(), list(rnn.parameters()))]

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run()
    with torch.cuda.graph(graph, stream=stream):
        captured = run()
    x.normal_()
    graph.replay()
    assert_near(captured, run())


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_second_cuda_device():
    rnn, x = SlimLSTM(3, 4), torch.randn(5, 2, 3)
    expected = flat(rnn(x))
    assert_near(flat(rnn.to("cuda:1")(x.to("cuda:1"))), expected)
    assert torch.cuda.current_device() == 0
