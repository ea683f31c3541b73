"""Whole training steps, from prepared clips to updated weights, beside torch's own layers.

Both sides use this package's augmentation, features and optimiser. The clips are generated.
"""

import random
from copy import deepcopy
from functools import cache
from itertools import cycle
from string import ascii_uppercase

import pytest
import torch
from synthetic import generate_sentence

from plain_networks import PlainConvLSTM, PlainLSTM, plain_sentence_loss
from ratios import OURS, Row
from slr.clip import Recording
from slr.descent import Schedule, descend
from slr.features import HandFeatures, SignFeatures
from slr.features.cues import CueFeatures
from slr.models import find_system
from slr.models.system import Step
from slr.training import building
from slr_ext import SlimLSTM

# The batch, the signs in a clip (23 frames each), and the vocabulary. The first is the usual.
SENTENCES = [(16, 6, 20), (3, 2, 20), (16, 18, 1300)]
WORDS = [(32, 1, 100), (5, 1, 3), (320, 1, 2000)]


@cache
def problem(level, name, features, shape):
    batch, signs, vocabulary = shape
    draw, labels = random.Random(0), list(map(str, range(vocabulary)))
    spoken = [draw.choices(ascii_uppercase, k=signs) for _ in range(batch)]
    clips = [features.prepare(Recording(generate_sentence(own, 0), 30)) for own in spoken]
    targets = [draw.choices(range(1, vocabulary + 1), k=signs) for _ in clips]
    recognizer = building.untrained(find_system(level, name), features, labels, {}, None)
    return recognizer, Step(clips, targets, labels, early=False)


def stepper(network, loss, features, step):
    """Each call is a step. Four in turn are timed as one, since augmentation changes lengths."""
    seeds = cycle(range(4))

    def loss_of(step, _):
        torch.manual_seed(next(seeds))
        return loss(network, features, step)

    epochs = descend(network, Schedule(10**6, 1, 1e-4, 0.1), lambda: [step] * 4, loss_of)
    return lambda: next(epochs)


@pytest.mark.parametrize("who", ["torch", OURS])
@pytest.mark.parametrize(
    ("level", "shape"),
    [*(("sentences", s) for s in SENTENCES), *(("words", s) for s in WORDS)],
    ids=str,
)
def test_training_step(threads, measure, device, level, shape, who):
    if device != "cpu":
        pytest.skip("a CPU row")
    features = HandFeatures() if level == "sentences" else SignFeatures()
    recognizer, step = problem(level, None, features, shape)
    network, loss = deepcopy(recognizer.network), recognizer.system.loss
    if who != OURS:
        network = PlainConvLSTM(network, pools=level == "words")
        loss = plain_sentence_loss if level == "sentences" else loss
    row = Row(f"{level}, 4 training steps", 3, 2)
    measure(stepper(network, loss, features, step), who, [row], str(shape))


@pytest.mark.parametrize("who", ["torch", OURS])
@pytest.mark.parametrize("part", ["training step", "recurrent layers"])
def test_mcsign_c(threads, measure, device, part, who):
    if device != "cpu":
        pytest.skip("a CPU row")
    recognizer, step = problem("sentences", "mcsign-c", CueFeatures(step=4), SENTENCES[0])
    network, features, calls = deepcopy(recognizer.network), recognizer.features, []
    for name, layer in list(network.named_modules()):
        if isinstance(layer, SlimLSTM):
            network.set_submodule(name, layer := layer if who == OURS else PlainLSTM.like(layer))
            layer.register_forward_pre_hook(lambda *call: calls.append(call), with_kwargs=True)
    loss = recognizer.system.loss if who == OURS else plain_sentence_loss

    def whole():
        calls.clear()
        torch.manual_seed(0)
        loss(network, features, step).backward()

    def recurrent():
        for layer, (x,), options in calls:
            layer.forward(x.detach().requires_grad_(), **options)[0].sum().backward()

    whole()
    run = whole if part == "training step" else recurrent
    measure(run, who, [Row(f"mcsign-c, {part}", None, None)], str(SENTENCES[0]))
