from itertools import product

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

from ceilings import Work
from ratios import OURS, Row
from slr_ext import VARIANTS, SlimLSTM, reference
from workloads import MODES, workload

# (T, B, input, hidden, bidirectional)
SHAPES = [
    (28, 32, 28, 100, False),
    (500, 32, 32, 100, False),
    (141, 1, 128, 256, False),
    (141, 32, 512, 256, True),
]
# Odd widths, tiny, long, and ten times the batch. One cell of each family takes these.
ODD_SHAPES = [
    (37, 3, 19, 45, True),
    (9, 1, 7, 13, False),
    (5000, 1, 94, 96, False),
    (28, 320, 28, 100, False),
    (53, 7, 301, 517, False),
]
FAMILIES = ["lstm", "lstm1", "lstm3", "lstm10"]
LAYERS = [
    *product(SHAPES, ["nn.LSTM", "onnxruntime", *VARIANTS, *(f"plain-{v}" for v in VARIANTS)]),
    *product(ODD_SHAPES, ["nn.LSTM", "onnxruntime", *FAMILIES]),
]
# CPU inference, CPU training, GPU
TARGETS = {
    "lstm": (1.2, 1.7, 1),
    **dict.fromkeys(["lstm1", "lstm2"], (1.5, 2.3, 1.5)),
    **dict.fromkeys(["lstm3", "lstm4", "lstm5", "lstm4a", "lstm5a", "lstm6"], (3, 4, 2)),
    **dict.fromkeys(["lstm6a", "lstm10", "lstm11"], (5, 7, 5)),
}


def work_of(rnn, frames, mode):
    passes, weights = 3 if mode == "training" else 1, sum(p.numel() for p in rnn.parameters())
    values = frames * (rnn.input_size + rnn.hidden_size * (1 + rnn.bidirectional)) + weights
    return Work(passes * frames * weights, passes * 4 * values)


def onnx_lstm(inputs, hidden, bidirectional, threads):
    """A session that holds one LSTM node, with its weights as constants that it may prepack."""
    onnxruntime = pytest.importorskip("onnxruntime")
    from onnx import TensorProto, helper, numpy_helper

    directions = 1 + bidirectional
    shapes = {"W": (4 * hidden, inputs), "R": (4 * hidden, hidden), "B": (8 * hidden,)}
    random = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(
            random.uniform(-1, 1, (directions, *shape)).astype(np.float32) / hidden**0.5, name
        )
        for name, shape in shapes.items()
    ]
    node = helper.make_node(
        "LSTM",
        ["x", "W", "R", "B", "", "h0", "c0"],
        ["y", "h", "c"],
        hidden_size=hidden,
        direction="bidirectional" if bidirectional else "forward",
    )
    given, returned = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        for names in (["x", "h0", "c0"], ["y", "h", "c"])
    )
    model = helper.make_model(
        helper.make_graph([node], "lstm", given, returned, weights),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def onnx_call(x, hidden, bidirectional, threads):
    if x.is_cuda:
        pytest.skip("onnxruntime is a CPU peer")
    session = onnx_lstm(x.size(2), hidden, bidirectional, threads)
    state = np.zeros((1 + bidirectional, x.size(1), hidden), np.float32)
    feed = {"x": x.numpy(), "h0": state, "c0": state}
    return lambda: session.run(None, feed)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("shape", "who"), LAYERS, ids=str)
def test_layer(threads, measure, device, shape, mode, who):
    steps, batch, inputs, hidden, bidirectional = shape
    x = torch.randn(steps, batch, inputs, device=device)
    variant, work = who.removeprefix("plain-"), None
    rows = [
        Row(f"{name} {mode}", TARGETS[name][MODES.index(mode)], TARGETS[name][2])
        for name in ([variant] if variant in VARIANTS else VARIANTS)
    ]
    if who == "onnxruntime":
        if mode == "training":
            pytest.skip("onnxruntime does not train")
        run = onnx_call(x, hidden, bidirectional, threads)
    elif who == "nn.LSTM":
        rnn = nn.LSTM(inputs, hidden, bidirectional=bidirectional, device=device)
        run = workload(mode, lambda x: rnn(x)[0], x, rnn.parameters())
    elif who != variant and device == "cuda":
        pytest.skip("a Python loop is no match for cuDNN")
    else:
        rnn = SlimLSTM(inputs, hidden, bidirectional=bidirectional, variant=variant, device=device)
        call = SlimLSTM.__call__ if who == variant else reference.slim_lstm
        run = workload(mode, lambda x: call(rnn, x)[0], x, rnn.parameters())
        work = work_of(rnn, steps * batch, mode)
    measure(run, OURS if who in VARIANTS else who, rows, str(shape), work)


@pytest.mark.parametrize("who", ["nn.LSTM", OURS])
@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape[1] > 1], ids=str)
def test_uneven_lengths(threads, measure, device, shape, who):
    steps, batch, inputs, hidden, bidirectional = shape
    layer = SlimLSTM if who == OURS else nn.LSTM
    rnn = layer(inputs, hidden, bidirectional=bidirectional, device=device)
    lengths = torch.linspace(steps, steps / 4, batch).long()
    packed = pack_padded_sequence(torch.randn(steps, batch, inputs, device=device), lengths)
    run = workload(
        "training", lambda x: rnn(packed._replace(data=x))[0].data, packed.data, rnn.parameters()
    )
    measure(
        run,
        who,
        [Row("lstm uneven lengths, training", 4, 2)],
        str(shape),
        work_of(rnn, int(lengths.sum()), "training"),
    )


@pytest.mark.parametrize("who", ["nn.LSTM", "onnxruntime", OURS])
@pytest.mark.parametrize(("inputs", "hidden"), [(28, 100), (128, 256), (512, 256)])
def test_streaming_step(threads, measure, device, inputs, hidden, who):
    x = torch.randn(1, 1, inputs, device=device)
    rnn = (SlimLSTM if who == OURS else nn.LSTM)(inputs, hidden, device=device)
    with torch.inference_mode():
        state = rnn(x)[1]
        run = (
            onnx_call(x, hidden, False, threads) if who == "onnxruntime" else lambda: rnn(x, state)
        )
        measure(
            run,
            who,
            [Row("lstm streaming step", 1, None)],
            str((inputs, hidden)),
            Work(sum(p.numel() for p in rnn.parameters())),
        )
