"""A batch that has moved as a whole is refused; other patients, and a few odd values, are not."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from afa import InputError
from afa.core.layouts import RARE
from afa.core.saved_method import SavedMethod
from afa.core.training_profile import TrainingProfile
from afa.reading.table_dataset import dataset_from_table
from afa.running.batches import read_batch
from afa.running.unusual import unusual_values

COMPLAINTS = ["cough", "fall", "chest pain"]
AGE, TROPONIN, TEMPERATURE, COMPLAINT = map(pl.col, ("age", "troponin", "temperature", "complaint"))


def patients(count, seed):
    random = np.random.default_rng(seed)
    ill = random.random(count) < 0.15
    return pl.DataFrame(
        {
            "age": random.normal(58, 17, count).clip(18, 99).round(),
            "troponin": (7 * np.exp(3.5 * ill + random.normal(0, 0.7, count))).round(1),
            "creatinine": (80 * random.lognormal(0.4 * ill, 0.3)).round(),
            "temperature": random.normal(37 + ill, 0.5).round(1),
            "base_excess": random.normal(-4 * ill, 3).round(1),
            "complaint": np.where(ill, "chest pain", random.choice(COMPLAINTS, count)),
            "seen": np.datetime64("2020-01-01") + random.integers(700, size=count),
            "year": random.integers(2005, 2020, count),
            "outcome": np.where(ill, "ill", "well"),
        }
    )


NEW = patients(400, seed=1)


@pytest.fixture(scope="module")
def trained():
    data, _ = dataset_from_table(patients(800, seed=0), "outcome")
    return SavedMethod(data.schema, None, None, profile=TrainingProfile.of(data.schema, data.train))


@pytest.fixture(params=[2, 3, 4], ids="format {}".format)
def method(request, trained):
    profile = trained.profile
    if request.param < 4:
        bounds = profile.bounds.copy()
        bounds[0, 0] = -30
        profile = replace(profile, smallest=None, bounds=bounds if request.param == 3 else None)
    return replace(trained, profile=profile)


@pytest.mark.parametrize("rows", [20, 400])
@pytest.mark.parametrize(
    "change",
    [
        TROPONIN / 1000,
        TROPONIN * 1000,
        pl.col("creatinine") / 88.4,
        pl.col("base_excess") / 1000,
        TEMPERATURE * 1.8 + 32,
        AGE * 12,
        -AGE,
        COMPLAINT.replace("cough", "coughing"),
        COMPLAINT + " (triage)",
        (AGE * np.inf),
    ],
    ids=str,
)
def test_a_column_that_has_moved_is_refused_unless_it_is_allowed(method, change, rows):
    name, table = change.meta.output_name(), NEW[:rows].with_columns(change)
    with pytest.raises(InputError, match=f"'{name}'.*--allow"):
        read_batch(method, table)
    assert len(read_batch(method, table, allow=[name.upper()]).values) == rows


def test_one_site_in_other_units_is_refused(method):
    table = pl.concat([NEW[:300], NEW[300:].with_columns(TROPONIN / 1000)])
    with pytest.raises(InputError, match="'troponin'"):
        read_batch(method, table)


def test_other_patients_and_a_few_odd_values_pass(method):
    odd = NEW[:6].with_columns(TROPONIN * 1000, -AGE, TEMPERATURE * 2.7, complaint=pl.lit("cuogh"))
    ill = NEW.filter(outcome="ill")
    for table in [
        ill,
        ill.with_columns(TROPONIN * 2, TEMPERATURE + 2),
        NEW.filter(AGE > 80),
        NEW.filter(AGE < 25),
        NEW.with_columns(pl.col("seen").dt.offset_by("9y"), pl.col("year") + 20),
        NEW.with_columns(troponin=None, complaint=pl.lit("NA"), age=pl.lit("not done")),
        pl.concat([NEW, odd]),
        pl.concat([NEW, NEW[:100].with_columns(complaint=pl.lit("rash"))]),
        *(NEW[start : start + 1 + start % 5] for start in range(20)),
    ]:
        assert len(read_batch(method, table).values) == len(table)


def test_another_spelling_does_not_pass_for_a_rare_category(trained):
    columns, shares = list(trained.schema.columns), list(trained.profile.category_shares)
    columns[5] = replace(columns[5], categories=(*columns[5].categories, RARE))
    shares[5] = [*(0.8 * share for share in shares[5]), 0.2]
    schema = replace(trained.schema, columns=tuple(columns))
    method = replace(
        trained, schema=schema, profile=replace(trained.profile, category_shares=shares)
    )
    rare = NEW[:100].with_columns(complaint=pl.format("rare {}", pl.int_range(100) % 30))
    assert len(read_batch(method, pl.concat([NEW, rare])).values) == 500
    assert len(read_batch(method, rare[:3]).values) == 3
    with pytest.raises(InputError, match="'complaint'"):
        read_batch(method, NEW.with_columns(COMPLAINT.replace("cough", "coughing")))


def test_a_live_negative_is_queried_only_where_training_had_none(method):
    questions = unusual_values(method, {"age": -5, "base_excess": -5, "troponin": 20})
    assert list(questions) == ["age"]
    assert "-" not in questions["age"].replace("-5", "")
    assert list(unusual_values(method, {"creatinine": 1.1, "base_excess": 0.001})) == ["creatinine"]


@pytest.mark.parametrize("age", [-57.0, 9999.0])
def test_a_stray_negative_or_code_counts_as_unavailable_and_is_not_quoted(trained, age):
    table = pl.concat([NEW[:1].with_columns(age=age), NEW[1:]])
    batch = read_batch(trained, table)
    assert np.isnan(batch.values[:, 0]).tolist() == [True] + [False] * 399
    assert any("'age'" in note for note in batch.notes) and f"{age:.0f}" not in " ".join(
        batch.notes
    )
    assert read_batch(trained, table, allow=["age"]).values[0, 0] == age


def test_a_batch_is_read_in_the_encoding_that_is_named(trained, tmp_path):
    text = NEW[:5].with_columns(ward=pl.lit("терапия")).write_csv()
    (path := tmp_path / "cases.csv").write_bytes(text.encode("cp1251"))
    assert (
        read_batch(trained, path, keep=["ward"], encoding="cp1251").carried["ward"][0] == "терапия"
    )
