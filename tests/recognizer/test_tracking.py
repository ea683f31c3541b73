import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import GLOSSES, generate_sentence

from slr import NoSignerError
from slr.features.normalising import centre_of
from slr.features.timing import resample
from slr.features.tracking import track_hands


def tracks_of(hands, fps):
    tracks, palm = track_hands(hands, fps)
    return ((tracks - centre_of(tracks)) / palm).numpy()


HAND = np.random.default_rng(0).normal(0, 0.03, (21, 2))
quick = settings(max_examples=20, deadline=None, derandomize=True)


def crossing_hands(frames=60):
    """Two hands that pass one above the other and come back."""
    x = 0.7 * np.sin(np.linspace(0, np.pi, frames)) ** 4
    left = np.stack([x, np.full(frames, 0.3)], axis=-1)
    right = np.stack([1 - x, np.full(frames, 0.6)], axis=-1)
    return np.stack([left, right], axis=1)[:, :, None] + HAND


def heights(tracks):
    return tracks[..., 1].mean(axis=-1)


@quick
@given(st.integers(0, 1000))
def test_hands_are_followed_through_swaps_duplicates_and_gaps(seed):
    rng = np.random.default_rng(seed)
    hands = crossing_hands()
    doubled, lost, swapped = rng.random((3, len(hands))) < [[0.2], [0.1], [0.5]]
    hands[doubled, 1] = hands[doubled, 0] + 0.001
    hands[lost, 0] = np.nan
    hands[swapped] = hands[swapped, ::-1]
    upper, lower = heights(tracks_of(hands, 30)).T
    np.testing.assert_array_equal(np.isnan(lower), doubled)
    np.testing.assert_array_equal(np.isnan(upper), lost & ~doubled)
    assert np.nanmax(upper) < 0 < np.nanmin(lower)


@quick
@given(st.integers(0, 1000), st.floats(1e-3, 1e4), st.floats(-100, 100), st.booleans())
def test_unit_origin_slot_order_and_mirroring_do_not_matter(seed, unit, origin, one_handed):
    hands = generate_sentence(GLOSSES[:3], seed)
    if one_handed:
        hands[hands[..., 0].mean(axis=-1) > np.nanmean(hands[..., 0])] = np.nan
    tracks = tracks_of(hands, 30)
    moved = tracks_of((hands[:, ::-1] + origin) * unit, 30)
    np.testing.assert_allclose(moved, tracks, atol=1e-6)
    mirrored = tracks_of(hands * [-1, 1], 30)
    np.testing.assert_allclose(mirrored[:, ::-1] * [-1, 1], tracks, atol=1e-6)


@pytest.mark.parametrize("filler", [np.nan, 0, -1])
def test_a_lone_hand_stays_in_one_track(filler):
    hands = crossing_hands()
    hands[:, 1] = filler
    hands[::3] = hands[::3, ::-1].copy()
    assert sorted(np.isfinite(heights(tracks_of(hands, 30))).sum(axis=0)) == [0, 60]


def test_a_hand_with_a_missing_point_is_kept():
    hands = crossing_hands()
    hands[:, :, 20] = np.nan
    assert np.isfinite(tracks_of(hands, 30)).all()


def test_one_stray_detection_is_not_a_signer():
    hands = np.full((60, 2, 21, 2), np.nan)
    hands[7, 0] = HAND
    with pytest.raises(NoSignerError, match="no signer found"):
        tracks_of(hands, 30)


def test_short_gaps_are_bridged_and_long_ones_are_not():
    values = np.arange(30.0)[:, None]
    values[[0, 3, 4, *range(10, 25)]] = np.nan
    expected = np.minimum(np.arange(60) / 2, 29)
    expected[[0, 1, *range(19, 50)]] = np.nan
    np.testing.assert_allclose(resample(torch.from_numpy(values), 15)[:, 0], expected)
