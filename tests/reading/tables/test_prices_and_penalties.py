import polars as pl
import pytest

from afa.core.errors import InputError
from afa.core.prices import Feature
from afa.reading.penalties import read_penalties
from examples.make_example import write_example
from tests.reading.tables.samples import build, clinic, notes, write

PRICES = """column,price,panel,group,group_fee
age,0,,,
size µm,1200.50,scan,visit,2.10
ward,1200.50,scan,visit,2.10
smoker,0.1,,visit,2.10
seen,0.2,,,
"""
TYPED = """Price list 2024

Column;Price (€);Panel;Group;Group fee;Remark
SEEN ;0,20 €;-;;
Age;0;;;;from the chart
size µm;1.200,50 €;scan;visit;2,10 €
ward;;Scan
smoker;€0,10;;VISIT
"""
PENALTIES = "true,decided,penalty\nill,well,2000\nwell,ill,100\n"


@pytest.mark.parametrize("text", [PRICES, TYPED])
def test_a_price_list(tmp_path, text):
    schema = build(clinic(), prices=write(tmp_path, text)).schema
    assert schema.features == (
        Feature("age", ("age",), 0),
        Feature("scan", ("size µm", "ward"), 1200.5, "visit", 2.1),
        Feature("smoker", ("smoker",), 0.1, "visit", 2.1),
        Feature("seen", ("seen",), 0.2),
    )
    assert schema.priced
    assert schema.budget == 1202.9


def test_sodium_is_a_column_and_ignored_columns_may_be_priced():
    table = clinic().select("ward", "outcome", Na="age")
    prices = pl.DataFrame({"column": ["NA", "ward"], "price": [3, 4]})
    assert build(table, prices=prices, ignore=["ward"]).schema.features == (
        Feature("Na", ("Na",), 3),
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seen,0.2,,,\n", "", "no price for 'seen'"),
        ("smoker", "smokr", "row 5.*no column 'smokr'. Did you mean 'smoker'"),
        ("seen", "Age", "row 6: 'age' is already priced in row 2"),
        ("0.2", "-0.2", "column 'price', row 6: '-0.2' is negative"),
        ("0.2", "", "row 6: an empty cell is no price"),
        ("0.2", "cheap", "row 6: 'cheap' is not a number"),
        ("0.2", "1e12", "above the limit"),
        ("0.2", "1e-9", "below a millionth"),
        ("ward,1200.50", "ward,3", "row 4: the panel 'scan' has 3 here"),
        ("0.1,,visit,2.10", "0.1,,visit,5", "row 5: the group 'visit' has 5 here"),
        ("0.2,,,", "0.2,,,4", "row 6: '4' has no group"),
        ("0.2,,,", "0.2,,lab,", "row 6: 'lab' has no group_fee"),
        ("ward,1200.50,scan,visit", "ward,1200.50,scan,lab", "is in the groups"),
        ("scan", "age", "also a column outside this panel"),
        ("panel", "pannel", "Did you mean 'panel'"),
        ("panel", "bundle", "'bundle'.*'note bundle'"),
        ("panel", "Price (€)", "'price' is the price too"),
        ("price", "cost", "no column 'price'"),
    ],
)
def test_bad_price_lists(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"prices\.csv.*{message}"):
        build(clinic(), prices=write(tmp_path, PRICES.replace(old, new), "prices.csv"))


def test_a_list_of_only_free_columns_is_refused():
    with pytest.raises(InputError, match="every column is free"):
        build(clinic(), prices=pl.DataFrame({"column": clinic().columns, "price": 0}))


def test_penalties(tmp_path):
    text = 'TRUE,Decided,penalty\nILL,well,"$2,000.00"\nwell,ill,9\n'
    assert build(clinic(), penalties=write(tmp_path, text)).schema.penalties == ((0, 2000), (9, 0))
    numbered = clinic().with_columns(pl.col("outcome").eq("ill").cast(int))
    frame = pl.DataFrame({"true": [1.0, 0.0], "decided": ["0", "1"], "penalty": [5, 1]})
    assert build(numbered, penalties=frame).schema.penalties == ((0, 1), (5, 0))


def test_every_error_needs_a_penalty_which_may_be_zero():
    classes = ("home", "ward", "icu")
    pairs = [(true, decided) for true in classes for decided in classes if true != decided]
    frame = pl.DataFrame(pairs, ["true", "decided"], orient="row")
    frame = frame.with_columns(penalty=pl.Series([0, 5, 20, 3, 90, 40]))
    assert read_penalties(frame, classes) == ((0, 0, 5), (20, 0, 3), (90, 40, 0))
    with pytest.raises(InputError, match="'icu,home', 'icu,ward'"):
        read_penalties(frame[:4], classes)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("well,ill", "well,sick", "column 'decided', row 3: 'sick' is not a class"),
        ("well,ill", "ill,well", "row 3: this pair already has a penalty in row 2"),
        ("100", "-100", "row 3: '-100' is negative"),
        ("100", "", "row 3: an empty cell"),
        ("2000\nwell,ill,100", "0\nwell,ill,0", "no error costs more"),
        ("well,ill,100\n", "", "'well,ill'"),
        ("100", "0", "deciding 'ill' never costs more"),
        ("decided", "predicted", "no column 'decided'"),
    ],
)
def test_bad_penalties(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        build(clinic(), penalties=write(tmp_path, PENALTIES.replace(old, new)))


def test_the_example_reads_without_warnings(tmp_path):
    write_example(tmp_path)
    files = {name: tmp_path / f"{name}.csv" for name in ("prices", "penalties")}
    said = notes(tmp_path / "patients.csv", **files)
    assert "Warning" not in said
    assert "Panel 'blood count': 'white_cells', 'haemoglobin', 9 together" in said
    assert "Budget: 198." in said


def test_a_price_list_as_people_keep_it(tmp_path):
    text = (
        'Column,Price ($),Panel\nage,,\nsize µm,"$1,200",Scan\nward,"$1,200",scan.\n'
        "smoker,$2,1.0\nseen,$2,1\noutcome,,\n"
    )
    features = build(clinic(), prices=write(tmp_path, text), ignore=["age"]).schema.features
    assert [(f.name, len(f.columns), f.price) for f in features] == [("Scan", 2, 1200), ("1", 2, 2)]


def test_penalties_may_name_their_unit(tmp_path):
    path = write(tmp_path, 'True,Decided,Penalty ($)\nill,well,"$2,000"\nwell,ill,$9\n')
    assert build(clinic(), penalties=path).schema.penalties == ((0, 2000), (9, 0))


def test_other_tests_units_and_totals_in_a_price_list_are_passed_over(tmp_path):
    header, *rows = PRICES.replace("1200.50", "").splitlines()
    others = ["chest x-ray,on request,,,", "volume,1200.50,scan,,", "Total,1201,,,2.10"]
    path = write(tmp_path, "\n".join([header, ",$,,,$", *rows, *others]), "long.csv")
    assert (
        build(clinic(), prices=path).schema
        == build(clinic(), prices=write(tmp_path, PRICES)).schema
    )
    assert "passed over (3): 'chest x-ray', 'volume', 'Total'" in notes(clinic(), prices=path)


@pytest.mark.parametrize(
    "text",
    [
        PENALTIES.replace("2000", '"2,000"'),
        PENALTIES.replace("2000", "2.000 €"),
        PENALTIES.replace(",", ";").replace("2000", "2.000,-"),
        PENALTIES.replace("penalty\n", "penalty\n,,EUR\n"),
        PENALTIES.replace(",", ";").replace("2000", "2.000"),
        PENALTIES.replace(",", "\t").replace("2000", "2,000"),
        PENALTIES + "Total,,2100\n",
    ],
)
def test_clear_penalties_are_read(tmp_path, text):
    assert build(clinic(), penalties=write(tmp_path, text)).schema.penalties == (
        (0, 2000),
        (100, 0),
    )


@pytest.mark.parametrize("separator", ",\t")
def test_a_dot_before_three_digits_of_money_is_refused(tmp_path, separator):
    path = write(tmp_path, PENALTIES.replace("2000", "2.000").replace(",", separator))
    with pytest.raises(InputError, match=r"row 2: '2\.000' could have a decimal mark"):
        build(clinic(), penalties=path)
