"""Synthesises fingerspelled words from still handshapes, a batch at a time.

Each letter is five key poses: one on the way to it, and four through which it is held or drawn.
Distances are in palm lengths and times in frames. J and Z get the strokes of the ASL alphabet.
"""

import torch
from torch import Tensor

from slr.features.shape_augmentation import bones_of, from_bones, random_views, turned
from slr.features.timing import random_spans, symmetric_noise

THUMB_KNUCKLE, INDEX_TIP, LITTLE_KNUCKLE = 2, 8, 17
# For each of the four keys: x, y, yaw and roll, for a right hand that faces the camera.
J_STROKE = torch.tensor(
    [[0, 0, 0, 0], [0, 0.4, 0.4, 0.2], [0.2, 0.6, 1.5, 0.9], [0.4, 0.3, 2.4, 0.9]]
)
Z_STROKE = torch.tensor(
    [[0, 0, 0, 0.2], [-0.8, 0, 0, -0.2], [0, 0.7, 0, 0.3], [-0.8, 0.7, 0, -0.1]]
)
STROKES = {"J": J_STROKE, "Z": Z_STROKE}


def right_handed(shapes: Tensor) -> Tensor:
    """Mirror (..., 21, 3) hands so that the thumb, or a hand on its side, points to the right."""
    x = shapes[..., 0]
    leans = x[..., THUMB_KNUCKLE] - x[..., LITTLE_KNUCKLE] + 0.5 * (x[..., INDEX_TIP] - x[..., 0])
    return shapes.where(leans[..., None, None] >= 0, shapes * torch.tensor([-1.0, 1, 1]))


def spell(shapes: Tensor, words: list[list[str]]) -> tuple[Tensor, Tensor]:
    """From (B, L, 21, 3) handshapes with the wrist at 0, to (B, T, 21, 3) clips and their lengths.

    A J starts from the shape that it is given, which should be an I.
    """
    count, length = shapes.shape[:2]
    strokes = torch.stack([STROKES.get(c.upper(), 0 * J_STROKE) for word in words for c in word])
    strokes = strokes.view(count, length, 4, 4) * _between(0.45, 1.4, count, length, 1, 4)
    repeats = torch.tensor(
        [[at > 0 and c == word[at - 1] for at, c in enumerate(word)] for word in words]
    )
    drawn = strokes.flatten(2).any(dim=2)

    held = _held_keys(_coarticulated(shapes), strokes, repeats)
    keys = torch.cat([_keys_between(held, repeats)[:, :, None], held], dim=2).flatten(1, 2)[:, 1:]
    keys = torch.cat([_at_rest(keys[:, :1]), keys, _at_rest(keys[:, -1:])], dim=1)
    hands, lengths = _play(keys, _key_times(drawn))

    frames = hands.shape[1]
    hands = hands + _between(0, 0.025, count, 1, 1, 1) * torch.randn_like(hands) * (hands != 0)
    hands = random_views(_with_glitches(hands))
    lost = random_spans(count, frames, share=0.03, length=2) | (
        torch.arange(frames) >= lengths[:, None]
    )
    # Often the hand is out of view at either end.
    lost |= (hands[:, :, 0, 1] > _between(0.8, 5, count, 1)) & _near_ends(lengths, frames)
    return hands.masked_fill(lost[..., None, None], torch.nan), lengths


def _between(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def _with_glitches(hands: Tensor) -> Tensor:
    """A detector misplaces a finger, or all of them, for a frame or two."""
    count, frames = hands.shape[:2]
    wrong = random_spans(count * 5, frames, share=0.02, length=2).view(count, 5, frames).mT
    wrong = wrong | random_spans(count, frames, share=0.03, length=1)[..., None]
    bones = bones_of(hands)
    others = bones.roll(frames // 2, dims=1)
    return (
        from_bones(bones.lerp(others, (wrong * torch.rand(count, frames, 1))[..., None, None]))
        + hands[..., :1, :]
    )


def _near_ends(lengths: Tensor, frames: int) -> Tensor:
    time = torch.arange(frames)
    return (time < 8) | (time >= lengths[:, None] - 8)


def _opened(hands: Tensor, amount: Tensor) -> Tensor:
    """Straighten each finger by a (..., 5) amount, from 0 to 1."""
    bones = bones_of(hands)
    along = bones[..., :1, :] / bones[..., :1, :].norm(dim=-1, keepdim=True).clamp(min=1e-6)
    straight = along * bones.norm(dim=-1, keepdim=True)
    return from_bones(bones.lerp(straight, amount[..., None, None])) + hands[..., :1, :]


def _coarticulated(shapes: Tensor) -> Tensor:
    """Each finger keeps a little of the letter before, and anticipates the next."""
    bones = bones_of(shapes)
    for shift in (1, -1):
        pull = 0.25 * torch.rand(*bones.shape[:3], 1, 1) * torch.rand(len(bones), 1, 1, 1, 1)
        bones = bones.lerp(bones_of(shapes).roll(shift, dims=1), pull)
    return from_bones(bones)


def _held_keys(shapes: Tensor, strokes: Tensor, repeats: Tensor) -> Tensor:
    count, length = repeats.shape
    wobble = 0.08 * torch.randn(count, length, 1, 3) + 0.06 * torch.randn(
        count, length, 4, 3
    ).cumsum(dim=2) * torch.rand(count, length, 1, 1)
    pitch, yaw, roll = wobble.unbind(dim=-1)
    poses = turned(shapes[:, :, None], pitch, yaw + strokes[..., 2], roll + strokes[..., 3])
    # A doubled letter slides to the side, or else bounces on the way.
    slides = repeats * (torch.rand(count, length) < 0.6) * _between(-1.1, -0.35, count, length)
    steps = 0.09 * torch.randn(count, length, 2) + slides[..., None] * torch.tensor([1.0, 0.0])
    places = (
        steps.cumsum(dim=1)[:, :, None] + strokes[..., :2] + 0.02 * torch.randn(count, length, 4, 2)
    )
    return poses + torch.nn.functional.pad(places, (0, 1))[..., None, :]


def _keys_between(held: Tensor, repeats: Tensor) -> Tensor:
    """Fingers move at their own pace, and open a little on the way."""
    count, length = repeats.shape
    before, after = held[:, :, -1].roll(1, dims=1), held[:, :, 0]
    progress = _between(0.2, 0.8, count, length, 5, 1, 1)
    wrist = (before + after)[..., :1, :] / 2
    poses = from_bones(bones_of(before).lerp(bones_of(after), progress)) + wrist
    bounces = repeats & ((after - before)[..., 0, 0] > -0.3)
    amount = torch.rand(count, length, 1).square() * 0.5 + 0.2 * bounces[..., None]
    dips = bounces * _between(0.1, 0.35, count, length) * torch.randn(count, length).sign()
    moved = dips[..., None, None] * torch.tensor([0.0, 1.0, 0.0])
    return _opened(poses, amount * _between(0.4, 1, count, length, 5)) + moved


def _at_rest(hands: Tensor) -> Tensor:
    """The same (B, 1, 21, 3) hands, relaxed, turned and lowered."""
    count = len(hands)
    loose = hands.lerp(hands.roll(1, dims=0), torch.rand(count, 1, 1, 1))
    relaxed = _opened(loose - loose[..., :1, :], torch.rand(count, 1, 1).expand(-1, -1, 5))
    angles = _between(0, 1.2, count, 1), symmetric_noise(1.5, count, 1), _between(-0.3, 2, count, 1)
    place = torch.stack(
        [symmetric_noise(1.5, count, 1), _between(1, 4, count, 1), torch.zeros(count, 1)], -1
    )
    return turned(relaxed, *angles) + hands[..., :1, :] + place[..., None, :]


def _key_times(drawn: Tensor) -> Tensor:
    """When each key is reached. Many clips start or end on a letter, not at rest."""
    count, length = drawn.shape
    # A batch shares a rough tempo, so that little of it is padding.
    tempo = (_between(-0.35, 1.0, 1, 1) + symmetric_noise(0.15, count, 1)).exp()
    move = _between(3, 8, count, length) * tempo.pow(0.7)
    hold = _between(3, 7, count, length) * tempo.pow(1.2)
    hold = hold + (torch.rand(count, length) < 0.04) * _between(5, 25, count, length)
    hold = hold.where(~drawn, _between(8, 16, count, length) * tempo.sqrt())
    spans = torch.stack([move / 2] * 2 + [hold / 3] * 3, dim=-1).flatten(1)[:, 2:]
    ends = _between(5, 20, count, 2) * (torch.rand(count, 2) < 0.6)
    times = torch.cat([torch.zeros(count, 1), ends[:, :1], spans, ends[:, 1:]], dim=1).cumsum(dim=1)
    return times + torch.randint(4, (count, 1)) * (ends[:, :1] > 0)


def _play(keys: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
    count = len(keys)
    lengths = times[:, -1].floor().long().clamp(min=2)
    # A camera with half the frame rate shows each frame twice.
    shown = 1 + (torch.rand(count, 1) < 0.15)
    at = (torch.arange(int(lengths.max())) // shown * shown).float()
    later = torch.searchsorted(times, at, right=True).clamp(1, keys.shape[1] - 1)
    start, end = times.gather(1, later - 1), times.gather(1, later)
    share = ((at - start) / (end - start).clamp(min=1e-3)).clamp(0, 1)
    rows = torch.arange(count)[:, None]
    return keys[rows, later - 1].lerp(keys[rows, later], share[..., None, None]), lengths
