import numpy as np
import pytest

from afa.core.dataset import Cases
from afa.core.training_profile import TrainingProfile
from afa.storage.parts import load_part, save_part
from tests import toy


def profile_of(values):
    count = len(values)
    cases = Cases(np.arange(count), values.astype(np.float32), np.arange(count) % 2)
    return TrainingProfile.of(toy.plain_schema(values.shape[1], 2), cases)


def test_a_stored_profile_knows_its_own_rows_and_no_others(tmp_path):
    data = toy.clinic()
    save_part(TrainingProfile.of(data.schema, data.train), tmp_path)
    profile = load_part(tmp_path, data.schema, TrainingProfile)
    assert profile.seen(data.train.values).all()
    assert not profile.seen(data.test.values).any()
    assert profile.recognisable == profile.cases == len(data.train)


def test_columns_are_summarised_without_their_extremes():
    data = toy.clinic()
    values = data.train.values
    profile = TrainingProfile.of(data.schema, data.train)
    assert profile.empty == pytest.approx(np.isnan(values).mean(axis=0))
    assert profile.category_shares[1] == pytest.approx(
        [np.mean(values[:, 1] == k) for k in range(3)]
    )
    assert profile.quantiles[4, 9] == pytest.approx(np.nanmedian(values[:, 4]), abs=0.05)
    assert np.nanmin(values[:, 4]) < profile.quantiles[4, 0]
    assert profile.quantiles[4, -1] < np.nanmax(values[:, 4])
    assert np.isnan(TrainingProfile.of(data.schema, data.train[:10]).quantiles).all()


def test_no_stored_number_is_a_patients_value_or_depends_on_the_most_extreme_one():
    values = np.random.default_rng(0).lognormal(size=(101, 1)).astype(np.float32)
    profile = profile_of(values)
    stored = np.concatenate([profile.quantiles[0], profile.bounds[0], profile.smallest])
    assert not np.isin(stored.astype(np.float32), values).any()
    values[values.argmax()] = 98_765
    np.testing.assert_array_equal(profile_of(values).bounds, profile.bounds)


def test_fingerprints_are_a_stored_format_that_ignores_signs_of_zero_and_nan():
    values = np.random.default_rng(0).normal(size=(100, 8))
    values[0] = [0.0, np.nan, 1, 2, 3, 4, 5, 6]
    profile = profile_of(values)
    assert profile.seen(np.array([[-0.0, -np.nan, 1, 2, 3, 4, 5, 6]])).all()
    assert 495619133835 in profile.fingerprints


@pytest.mark.parametrize("width, noise", [(4, 0.5), (14, 0.5), (60, 0.02)])
def test_rows_that_agree_by_chance_are_not_seen(width, noise, tmp_path):
    random = np.random.default_rng(0)
    values = random.integers(2, size=(4000, 1)) ^ (random.random((4000, width)) < noise)
    old, new = values[:2000], values[2000:]
    assert len({*map(bytes, old)} & {*map(bytes, new)}) > 10
    save_part(profile_of(old), tmp_path)
    assert not load_part(tmp_path, None, TrainingProfile).seen(new).any()


def test_pasted_measurements_and_many_independent_categories_are_seen():
    random = np.random.default_rng(0)
    pasted = np.tile(random.normal(size=(300, 6)), (3, 1))
    for values in (pasted, random.integers(4, size=(500, 30))):
        assert profile_of(values).seen(values).all()
