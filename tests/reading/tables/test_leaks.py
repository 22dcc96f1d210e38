import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris

from afa.core.errors import InputError
from afa.core.layouts import RARE
from afa.reading.cells.encoding import encode_value
from afa.reading.table_dataset import dataset_from_table
from tests.reading.tables.samples import build, clinic, encode_cases, in_row_order, notes


def noise(rows=100, columns=5, levels=None, seed=0):
    rng = np.random.default_rng(seed)
    shape = (rows, columns)
    values = rng.integers(0, levels, shape) if levels else rng.normal(size=shape).round(2)
    return pl.DataFrame(values).with_columns(outcome=rng.choice(["well", "ill"], rows))


def by_row(dataset):
    """Each row's split and group."""
    parts = (dataset.train, dataset.validation, dataset.test)
    order = np.concatenate([cases.ids for cases in parts]).argsort()
    splits = np.repeat(range(3), [len(cases) for cases in parts])
    return splits[order], np.concatenate([cases.groups for cases in parts])[order]


@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"id": pl.int_range(300)},
        {"n": pl.int_range(300)},
        {"n": pl.format("r{}", pl.int_range(300))},
    ],
    ids=["alone", "new ids", "running number", "names"],
)
@pytest.mark.parametrize("levels", [None, 3])
def test_rows_pasted_three_times_share_a_split_and_a_group(extra, levels):
    table = pl.concat([noise(levels=levels)] * 3).with_columns(**extra)
    splits, groups = by_row(build(table))
    assert (splits.reshape(3, 100) == splits[:100]).all()
    assert (groups.reshape(3, 100) == groups[:100]).all()
    assert len(set(groups)) == 100
    assert "200 of 300" in notes(table)


def test_one_copy_is_found_however_it_is_spelt_or_labelled_and_moves_no_other_row():
    table = clinic(100)
    row = int(build(table).test.ids[0])
    copy = table[row].with_columns(pl.col("ward").str.to_uppercase(), outcome=pl.lit("ill"))
    dataset = build(pl.concat([table, copy]))
    assert dataset.test.ids.tolist() == [*build(table).test.ids, 100]


def test_patients_who_share_a_copied_row_share_a_split():
    table = noise(200).with_columns(who=pl.int_range(200) // 2)
    table = pl.concat([table, table[:40:2].with_columns(pl.col("who") + 50)])
    splits, groups = by_row(build(table, group="who"))
    assert (groups[:40] == groups[100:140]).all()
    assert (splits[:40] == splits[100:140]).all()
    assert len(set(groups)) == 80


def correlated_signs():
    rng = np.random.default_rng(0)
    signs = rng.integers(0, 2, (3, 30))[rng.integers(0, 3, 1000)] ^ (rng.random((1000, 30)) < 0.05)
    return pl.DataFrame(signs).with_columns(noise(1000)["outcome"])


@pytest.mark.parametrize(
    "table",
    [
        noise(500, 3, levels=2),
        noise(500, 14, levels=2),
        noise(500, 1),
        correlated_signs(),
        noise().with_columns(pl.when(pl.int_range(100) > 9).then(pl.exclude("outcome"))),
    ],
    ids=["few categories", "more categories", "one measurement", "correlated", "empty rows"],
)
def test_rows_that_agree_by_chance_are_no_copies(table):
    assert table.drop("outcome").is_duplicated().any()
    assert build(table).train.groups is None
    assert "repeat" not in notes(table)


def test_a_published_split_stays_and_its_copies_are_reported():
    table = pl.concat([noise()] * 3)
    published = np.repeat(range(3), 100)
    assert (by_row(build(table, splits=published))[0] == published).all()
    assert "parts 200" in notes(table, splits=published)
    splits, _ = by_row(build(table, test_rows=100))
    assert (splits[:100] == splits[100:200]).all()
    assert (splits[200:] == 2).all()


@pytest.mark.parametrize("name", ["patient_id", "PatientID", "MRN", "subject_id", "patient_nbr"])
@pytest.mark.parametrize("ignored", [False, True])
def test_a_repeating_patient_id_decides_the_split_and_is_no_feature(name, ignored):
    table = noise(120).with_columns(visit_id=pl.int_range(120), **{name: pl.int_range(120) // 3})
    dataset, said = dataset_from_table(table, "outcome", ignore=[name] * ignored)
    splits, groups = by_row(dataset)
    assert (splits[::3] == splits.reshape(40, 3).T).all()
    assert len(set(groups)) == 40
    assert name not in [column.name for column in dataset.schema.columns]
    assert f"split by {name!r}" in "".join(said)


def features(table, **options):
    return [column.name for column in build(table, **options).schema.columns]


def assert_together(dataset, patients):
    parts = (dataset.train, dataset.validation, dataset.test)
    assert sum(len(set(patients[cases.ids])) for cases in parts) == len(set(patients))


WHO = np.arange(360) // 6
IDS = {
    "stay_id": WHO + 30000,
    "encounter": WHO,
    "admission_no": [f"A/{n}" for n in WHO],
    "hadmId": WHO * 17,
    "stay": WHO + 1,
    "donor": WHO * 13 + 4000,
    "trial_no": WHO + 1,
    "surname": [f"Smith{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in WHO],
    "Patient Name": [f"Ann {n}son" for n in WHO],
    "sample_id": WHO,
    "wer": [f"P{n:03}" for n in WHO],
}


@pytest.mark.parametrize("name", IDS)
def test_a_repeating_id_or_name_crosses_no_split_and_is_no_feature(name):
    table = noise(360).with_columns(pl.Series(name, IDS[name]))
    dataset = build(table)
    assert_together(dataset, WHO)
    assert dataset.schema.group == name and name not in features(table)
    assert "Smith" not in dataset.schema.to_json() + "".join(dataset.notes)
    assert name in features(table, allow=[name])


def test_rows_that_any_id_connects_stay_together():
    row = np.arange(360)
    table = noise(360).with_columns(stay_id=row // 3, mrn=row // 2, own=row + 0.5)
    assert_together(build(table), WHO)
    assert_together(build(table, group="own"), WHO)


def test_sites_counts_and_lengths_of_stay_are_no_ids():
    rng, row = np.random.default_rng(1), np.arange(600)
    table = noise(600).with_columns(
        site_id=rng.integers(0, 40, 600),
        ward=rng.choice(list("abcd"), 600),
        stay=rng.geometric(0.04, 600),
        patient_number_of_visits=rng.integers(0, 12, 600),
        admission_no=row % 15,
        patient_id=row // 15,
    )
    assert features(table) == [n for n in table.columns if n not in ("outcome", "patient_id")]
    assert len(set(by_row(build(table))[1])) == 40


@pytest.mark.parametrize("index", [["patient_id"], ["who"], ["who", "visit"]])
def test_an_id_in_a_frames_index_counts_as_a_column(index):
    frame = (
        noise(360).to_pandas().assign(**dict(zip(index, (WHO, np.arange(360) % 6), strict=False)))
    )
    for group in (None, index[0]):
        dataset = build(frame.set_index(index), group=group)
        assert_together(dataset, WHO)
        assert len(dataset.schema.columns) == 5


def test_an_unrecognised_id_that_fixes_the_label_is_refused():
    ill = np.random.default_rng(0).random(60) < 0.5
    table = noise(360).with_columns(akte=WHO * 7, outcome=ill[WHO])
    with pytest.raises(InputError, match=r"'akte'.*--group"):
        build(table)
    assert_together(build(table, group="akte"), WHO)


def test_redcaps_first_column_is_the_patient_and_its_repeating_forms_are_refused():
    events = noise(360).select(
        pl.Series("nummer", WHO), pl.Series("redcap_event_name", list("abcdef") * 60), pl.all()
    )
    assert_together(build(events), WHO)
    forms = pd.DataFrame(
        {
            "record_id": np.arange(120) // 2,
            "age": np.where(np.arange(120) % 2, np.nan, np.arange(120) / 2.5),
            "crp": np.where(np.arange(120) % 2, np.arange(120) / 7, np.nan),
            "outcome": ["ill", None, "well", None] * 30,
        }
    )
    with pytest.raises(InputError, match="'crp'"):
        build(forms)
    with pytest.raises(InputError, match="redcap_repeat_instrument"):
        build(forms.ffill().assign(redcap_repeat_instrument=[None, "labs"] * 60))


@pytest.mark.parametrize(("test", "value"), [("test", "value"), ("was", "zahl")])
def test_a_row_per_result_is_refused_and_a_row_per_visit_is_not(test, value):
    results = np.random.default_rng(0).normal(size=360)
    table = noise(360).select("outcome", patient_id=np.arange(360) // 3)
    long = {test: ["sodium", "crp", "hb"] * 120, value: results + [140, 40, 12] * 120}
    with pytest.raises(InputError, match=f"'{test}'.*'{value}'"):
        build(table.hstack(pl.DataFrame(long)))
    visits = table.hstack(pl.DataFrame({"when": ["first", "mid", "last"] * 120, value: results}))
    assert features(visits) == ["when", value]


def visits(patients, each, spread, columns=8):
    rng = np.random.default_rng(0)
    who = np.arange(patients).repeat(each)
    values = rng.normal(size=(patients, columns))[who] + rng.normal(0, spread, (len(who), columns))
    return pl.DataFrame(values).with_columns(outcome=rng.integers(0, 2, patients)[who]), who


@pytest.mark.parametrize(("patients", "each"), [(60, 10), (200, 3)])
def test_nearly_identical_rows_share_a_split_without_an_id(patients, each):
    table, who = visits(patients, each, 0.05)
    order = np.random.default_rng(0).permutation(len(who))
    assert_together(build(table[order]), who[order])


def test_the_few_patients_who_came_twice_share_a_split():
    table, who = visits(440, np.repeat([2, 1], [40, 400]), 0.02)
    order = np.random.default_rng(0).permutation(len(who))
    assert_together(build(table[order]), who[order])


def test_visits_that_cannot_be_told_apart_are_refused_until_a_group_is_named():
    table, who = visits(60, 10, 0.45)
    with pytest.raises(InputError, match="--group"):
        build(table)
    assert_together(build(table.with_columns(who=who), group="who"), who)


def test_iris_keeps_its_columns_and_its_rows_stay_independent():
    iris = load_iris(as_frame=True).frame.rename(columns={"target": "outcome"})
    for table in (iris, iris[iris["outcome"] != 1]):
        dataset = build(table)
        assert len(dataset.schema.columns) == 4
        groups = dataset.train.groups
        assert groups is None or len(set(groups)) >= len(groups) - 1


RANDOM = np.random.default_rng(2)
DIED, SLIP, NORMAL = RANDOM.random(500) < 0.3, np.arange(500) % 100 == 0, RANDOM.normal(size=500)
NUMBER = RANDOM.lognormal(1, 0.6, 500)
LEAKS = {
    "copy": (DIED, DIED),
    "recoding with slips": (DIED, np.where(DIED ^ SLIP, "expired", "home")),
    "a trace of noise": (DIED, DIED + 0.01 * NORMAL),
    "finer recoding": (DIED, np.where(DIED, 7, RANDOM.integers(1, 5, 500))),
    "filled for deaths": (DIED, np.where(DIED, NUMBER, np.nan)),
    "filled for most deaths": (DIED, np.where(DIED & (NORMAL < 1), NUMBER, np.nan)),
    "discharge with slips": (DIED, np.where(DIED ^ SLIP, "died", np.where(NORMAL > 0, "a", "b"))),
    "copy or unknown": (DIED, np.where(NORMAL > 1, "Unknown", np.where(DIED, "dead", "alive"))),
    "copy or a code": (DIED, np.where(NORMAL > 1, 2, DIED)),
    "distance from the median": (NUMBER, abs(np.log(NUMBER) - 1)),
    "merged classes": (np.arange(500) % 4, np.arange(500) % 4 > 1),
    "filled for survivors": (DIED, np.where(DIED, np.nan, NUMBER)),
    "zero for survivors": (DIED, DIED * NUMBER),
    "one of three classes": (DIED * 2 + ~DIED * (NORMAL > 0), DIED),
    "number": (NUMBER, NUMBER),
    "number with slips": (NUMBER, np.where(SLIP, 50, NUMBER * 24)),
    "logarithm": (NUMBER, -np.log(NUMBER)),
    "noisy logarithm": (NUMBER, np.log(NUMBER) + 0.01 * NORMAL),
    "rounded": (NUMBER, NUMBER.round()),
    "bands": (NUMBER, np.array(["short", "usual", "long"])[np.digitize(NUMBER, [2, 4])]),
}
GOOD_TESTS = {
    "AUROC .995": (DIED, NORMAL + 3.64 * DIED),
    "90% sensitive, never falsely positive": (NORMAL > 1.2, (NORMAL > 1.2) & (NUMBER < 6)),
    "never wrong, at times equivocal": (DIED, np.where(NORMAL > 1, 1, 2 * DIED)),
    "a threshold defines the label": (NUMBER.round(1) > 4, NUMBER.round(1)),
    "a sign that is right in 95%": (DIED, DIED ^ (np.arange(500) % 20 == 0)),
    "mostly ordered for the ill": (DIED, np.where(DIED | (NORMAL > 1), NUMBER, np.nan)),
    "correlation .99": (NUMBER, NUMBER + 0.14 * NUMBER.std() * NORMAL),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_column_that_gives_the_label_away_is_left_out_unless_allowed(kind):
    table = noise(500, 2).with_columns(outcome=LEAKS[kind][0], x=LEAKS[kind][1])
    prices = pl.DataFrame({"column": ["column_0", "column_1", "x"], "price": [1, 2, 4]})
    dataset = build(table, prices=prices)
    assert [feature.name for feature in dataset.schema.features] == ["column_0", "column_1"]
    assert any("'x'" in note and "--allow" in note for note in dataset.notes)
    assert "x" in features(table, prices=prices, allow=["X"])


@pytest.mark.parametrize("kind", GOOD_TESTS)
def test_a_test_that_is_merely_very_good_stays(kind):
    label, values = GOOD_TESTS[kind]
    assert "x" in features(noise(500, 2).with_columns(outcome=label, x=values))


@pytest.mark.parametrize("seed", range(8))
def test_a_sign_with_97_percent_sensitivity_and_specificity_stays(seed):
    rng = np.random.default_rng(seed)
    ill = rng.random(300) < 0.4
    assert "x" in features(
        noise(300, 1).with_columns(outcome=ill, x=ill ^ (rng.random(300) < 0.03))
    )


def test_test_rows_have_no_say_in_what_gives_the_label_away():
    table = noise(500, 2).with_columns(outcome=DIED)
    in_test = np.isin(np.arange(500), build(table).test.ids)
    assert "x" not in features(table.with_columns(x=DIED ^ in_test))


def test_a_category_that_one_patient_has_is_pooled_and_can_still_be_entered():
    jobs = np.where(WHO < 8, [f"mayor of {'abcdefgh'[n % 8] * 6}" for n in WHO], "clerk")
    table = noise(360).with_columns(patient_id=WHO, job=np.where(WHO > 40, "nurse", jobs))
    dataset = build(table)
    job = dataset.schema.columns[-1]
    assert job.categories == ("clerk", "nurse", RARE)
    assert "mayor" not in dataset.schema.to_json() + "".join(dataset.notes)
    assert encode_value(job, "mayor of aaaaaa") == 2
    assert (in_row_order(dataset)[WHO < 8, -1] == 2).all()
    assert len(build(table, allow=["job"]).schema.columns[-1].categories) > 3


def test_a_pooled_category_is_read_in_training_as_it_is_in_use():
    table = noise(120).with_columns(protein=pl.Series(["-", *["+", "++"] * 59, "+"]))
    dataset = build(table)
    assert RARE in dataset.schema.columns[-1].categories
    np.testing.assert_array_equal(encode_cases(dataset.schema, table), in_row_order(dataset))


def test_names_under_any_heading_are_left_out():
    table = noise(360).with_columns(patient_id=WHO, jmeno=pl.Series(IDS["surname"]))
    assert "jmeno" not in features(table)


def test_words_that_fix_an_age_name_patients_and_other_words_stay_a_feature():
    rng = np.random.default_rng(3)
    table = noise(360).with_columns(
        jmeno=pl.Series(IDS["surname"]),
        vek=rng.integers(20, 90, 60)[WHO],
        obec=pl.Series([f"town {chr(97 + n % 6)}{chr(97 + n // 6)}" for n in range(30)] * 12),
    )
    assert_together(build(table), WHO)
    assert features(table)[-2:] == ["vek", "obec"] and "jmeno" not in features(table)


def test_a_class_that_shares_its_only_group_with_a_rarer_one_is_still_trained_on():
    labels = np.where(np.arange(360) % 2, "ill", "well").astype(object)
    labels[[0, 1, 2, 6]] = "first", "second", "second", "first"
    labels[[7, 8, 9]] = "third"
    for seed in range(4):
        dataset = build(
            noise(360).with_columns(mrn=WHO, outcome=pl.Series(list(labels))), seed=seed
        )
        assert len(set(dataset.train.labels)) == 5
