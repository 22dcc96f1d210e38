"""Over random problems a protocol breaks no rule, and what is drawn is what is scored."""

import re
from dataclasses import replace
from itertools import groupby
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.special import expit

from afa.core.layouts import Column
from afa.core.method import Method
from afa.core.prerequisites import Requirement
from afa.core.prices import UNITS_PER_MONEY
from afa.core.state import STOP
from afa.reading.cells.encoding import decode_value
from afa.selectors.flowchart.chart import FEWEST_CASES
from afa.selectors.flowchart.distilling import protocol_of
from afa.selectors.flowchart.examples import Examples
from afa.selectors.flowchart.following import follow
from afa.selectors.flowchart.questions import round_cuts
from afa.selectors.flowchart.rules import Path, Rules
from afa.selectors.lists import FixedOrder
from pipeline.report.drawing import Drawing
from pipeline.report.protocol import render, worded
from tests.core.test_hospital_rules import chemistry
from tests.core.test_hospital_rules import random_schema as hospital_schema
from tests.protocol.worlds import SEEDS, listed, split, world

SVG = "{http://www.w3.org/2000/svg}"


class Reader:
    """Follows the page's own words and arrows, and keeps the bill from the price list."""

    def __init__(self, protocol, policy):
        page = render(
            protocol, Drawing.on_a_page(worded(protocol.chart, policy)), policy, "a policy"
        )
        svg = ElementTree.fromstring(page[page.index("<svg") : page.index("</svg>") + 6])
        self.schema, self.groups = policy.schema, {g.get("id"): g for g in svg.iter(f"{SVG}g")}
        self.boxes = self._named(r"box-\d+")
        self.arrows = {box: [] for box in self.boxes}
        for arrow in self._named(r"arrow-\d+"):
            line, head = map(_points, self.groups[arrow])
            self.arrows[self._box_at(line[0])].append((*self._texts(arrow), self._box_at(head[1])))
        self.boxes.sort(key=lambda box: tuple(_points(self.groups[box][0]).min(axis=0)))

    def read(self, values):
        """The decision, the features received, what they cost, and the rounds that were used."""
        chart = {c.name: v for c, v in zip(self.schema.columns, values, strict=True)}
        features = {feature.name: feature for feature in self.schema.features}
        known = {c: chart[c] for f in features.values() if not f.price for c in f.columns}
        box, received, spent, fees, rounds, printed = self.boxes[0], [], 0, set(), 0, 0
        words = None
        while self.arrows[box]:
            orders, read = self._texts(f"{box}-order"), self._texts(box)[0].removeprefix("Read ")
            for order in orders:
                rounds, before = rounds + 1, dict(known)
                fees = set() if self.schema.rounds else fees
                names, price = re.fullmatch(r".*rder (.*) \(price (.*)\)", order).groups()
                printed += sum(map(float, price.split(" + fee ")))
                for name, needs in re.findall(
                    r"(x\d)(?: \[only with a result for (.*?)\])?", names
                ):
                    feature = features[name]
                    assert not before.keys() & feature.columns, "ordered twice"
                    ready = all(
                        not np.isnan([before[c] for c in self._columns(features, need)]).all()
                        for need in filter(None, needs.split(" and "))
                    )
                    known |= {c: chart[c] if ready else np.nan for c in feature.columns}
                    if not np.isnan([known[c] for c in feature.columns]).all():
                        received.append(name)
                        spent += feature.price + feature.group_fee * (feature.group not in fees)
                        fees.add(feature.group)
            if np.isnan(known[read]) and (words := self._texts(f"{box}-otherwise")):
                break
            box, words = self._next(box, read, known[read]), None
        assert spent <= printed <= self.schema.budget
        decision = re.search(r"y = (\d)", " ".join(words or self._texts(box)))[1]
        return int(decision), received, spent, rounds

    def _next(self, box, name, value):
        column = next(column for column in self.schema.columns if column.name == name)
        arrows = self.arrows[box]
        if np.isnan(value):
            (end,) = [end for label, end in arrows if label.endswith("no result")]
            return end
        fitting = [end for label, end in arrows if _fits(label, column, value)]
        (end,) = fitting or [end for label, end in arrows if label.startswith("any ")]
        return end

    def _named(self, pattern):
        return [name for name in self.groups if re.fullmatch(pattern, name or "")]

    def _box_at(self, point):
        for box in self.boxes:
            corners = _points(self.groups[box][0])
            if (corners.min(axis=0) - 1 <= point).all() and (
                point <= corners.max(axis=0) + 1
            ).all():
                return box
        raise AssertionError(f"an arrow ends at {point}, in no box")

    @staticmethod
    def _columns(features, name):
        return features[name].columns if name in features else [name]

    def _texts(self, owner):
        texts = groupby(self._named(rf"{owner}-\d.*"), lambda name: name.rpartition("-")[0])
        joined = ("".join(self.groups[line][0].text for line in lines) for _, lines in texts)
        return [text.replace("\xa0", " ") for text in joined]


def _points(path):
    return np.array(re.findall(r"-?[\d.]+", path.get("d")), dtype=float).reshape(-1, 2)


def _fits(label, column, value):
    label = label.removesuffix(", or no result")
    if label in ("no result", "any other", "any result"):
        return False
    if column.kind in ("categorical", "yes_no"):
        return decode_value(column, value) in label.split(" or ")
    assert not column.unit or label.endswith(f" {column.unit}")
    for option in label.removesuffix(f" {column.unit}").split(" or "):
        signs = [part.rsplit(" ", 1) for part in option.split(" and ")]
        if all((value > _number(cut)) == (sign in (">", "after")) for sign, cut in signs):
            return True
    return False


def _number(text):
    if re.fullmatch(r"\d+-\d+-\d+", text):
        return np.datetime64(text).astype(int)
    hours, _, minutes = text.partition(":")
    return np.float32(float(hours) + int(minutes or 0) / 60)


def gappy(cases):
    """With results missing that the chart never saw missing."""
    lost = np.random.default_rng(0).random(cases.values.shape) < 0.3
    return replace(cases, values=np.where(lost, np.nan, cases.values))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_the_page_does_what_the_loop_scored_and_breaks_no_rule(seed):
    policy, data, protocol = world(seed)
    schema, reader = policy.schema, Reader(protocol, policy)
    assert len(reader.boxes) == protocol.chart.size <= 15
    for cases in (gappy(data.test), data.test):
        trace, decisions = follow(protocol.chart, policy, cases)
        by_hand, received, spent, rounds = zip(*map(reader.read, cases.values), strict=True)
        assert list(by_hand) == decisions.tolist()
        assert list(spent) == trace.spent[:, -1].tolist()
        bought = [{schema.features[f].name for f in row if f != STOP} for row in trace.order]
        assert list(map(set, received)) == bought
        assert max(rounds) <= (schema.rounds or np.inf)
    figures = protocol.tested.figures
    assert figures["spend"].protocol[0] == pytest.approx(np.mean(spent))
    assert figures["error"].protocol[0] == pytest.approx(np.mean(by_hand != data.test.labels))
    assert figures["spend"].policy[0] == pytest.approx(policy.run(data.test).spent[:, -1].mean())


@pytest.mark.parametrize("seed", SEEDS)
def test_the_search_prices_a_chart_as_the_loop_does(seed):
    policy, data, protocol = world(seed)
    cases, free = gappy(data.test), np.zeros_like(policy.schema.penalty_matrix)
    expected = follow(protocol.chart, policy, cases)[0].spent[:, -1]
    np.testing.assert_allclose(Examples.of(policy, cases).costs(protocol.chart, free), expected)
    reached = [(protocol.chart, np.arange(len(data.development)))]
    examples = Examples.of(policy, data.development)
    for box, rows in reached:
        reached += box.parted(examples.values, rows)
        if len(rows) < FEWEST_CASES:
            assert box.referred and not box.cases
        elif not box.branches:
            right = (examples.labels[rows] == box.decision).sum()
            assert (box.cases, box.right) == (len(rows), right)


@pytest.mark.parametrize("seed", range(6))
def test_a_chart_orders_only_what_the_hospital_allows_and_all_that_it_demands(seed):
    random = np.random.default_rng(seed)
    schema = replace(hospital_schema(random), penalties=((0, 200), (300, 0)))
    schema = replace(schema, rounds=max(schema.least_rounds, 2) if seed % 2 else None)
    values, weights = random.normal(size=(300, schema.width)), random.normal(size=schema.width)
    policy = listed(schema, lambda known: expit(np.nan_to_num(known) @ np.outer(weights, [-3, 3])))
    data = split(schema, values, values @ weights > 0)
    protocol = protocol_of(policy, data)
    trace, decisions = follow(protocol.chart, policy, data.test)
    conditions = {one.feature: one for one in schema.conditions}
    for case, values in enumerate(data.test.values[:, None]):
        box, known, paid, ordered = protocol.chart, schema.shown(schema.price_list.free), 0, set()
        while box:
            for features in box.orders:
                names = {f: schema.features[f].name for f in features}
                seen, allowed = (
                    np.where(known, values, np.nan),
                    np.zeros(len(schema.features), bool),
                )
                for f, name in names.items():
                    others = {c for o in features if o != f for c in schema.features[o].columns}
                    assert set(schema.features[f].columns) - others
                    rule = conditions.get(name)
                    allowed[f] = not rule or rule.holds(seen, schema.columns)[0]
                known, ordered = known | schema.shown(allowed), ordered | {*names.values()}
                paid += schema.price_list.total(allowed) / UNITS_PER_MONEY
            leaf, parts = box, box.parted(np.where(known, values, np.nan), np.arange(1))
            box = next((branch for branch, rows in parts if len(rows)), None)
        assert leaf.decision == decisions[case]
        assert set(schema.always) <= {column for name in ordered for column in name.split("+")}
        spent = trace.spent[case, -1]  # the loop may find a panel that costs less
        assert spent == paid if schema.rounds and not schema.overlaps else spent <= paid
    page = render(protocol, Drawing.on_a_page(worded(protocol.chart, policy)), policy, "a policy")
    assert all(f"{name} is always ordered" in page for name in schema.always)
    assert all(f"{name} is allowed only if" in page for name in ordered & conditions.keys())


def test_a_panel_stands_in_for_a_prerequisite_that_it_holds():
    ruled = replace(chemistry(), requirements=(Requirement("albumin", "creatinine"),))
    ruled = replace(ruled, features=ruled.features[:4])
    rules = Rules(Method(ruled, FixedOrder([]), None))
    assert rules.place(Path(), frozenset([1, 2]))[0] == ((3,), (2,))


def test_the_worlds_put_every_rule_to_work():
    charts = [(world(seed)[0].schema, list(world(seed)[2].chart.boxes())) for seed in SEEDS]
    for rounds in (False, True):
        boxes = [box for schema, some in charts if bool(schema.rounds) == rounds for box in some]
        assert any(len(box.orders) > 1 for box in boxes), "no prerequisite"
        assert any(len(box.branches) > 2 for box in boxes)
    assert any(len(features) > 1 for box in boxes for features in box.orders)
    asked = [s.columns[b.question.column] for s, some in charts for b in some if b.question]
    assert len({(column.kind, column.form) for column in asked}) == 5


@pytest.mark.parametrize("kind", ["numeric", "date"])
def test_a_threshold_is_a_round_number_and_no_patients_value(kind):
    cells = np.arange(3, 4000, 100, dtype=np.float32)
    cuts = round_cuts(Column("born", kind), cells, np.ones(len(cells)))
    assert cuts.tolist() == list(range(100, 4000, 100))
