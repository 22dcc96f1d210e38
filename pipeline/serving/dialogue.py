"""One case, question by question, in a terminal."""

from collections.abc import Sequence
from typing import NamedTuple

from afa.core.errors import InputError
from afa.core.prices import Feature
from afa.core.saved_method import SavedMethod
from afa.reading.cells.measurements import with_second_numbers
from afa.reading.cells.spelling import Names, quote, suggestion
from afa.running.case import Case, end_round, filled_columns, reason_if_decided, round_prices
from afa.running.forms import form_of
from afa.running.observations import encode_observation
from afa.running.unusual import unusual_values
from pipeline.serving.messages import Identity

INSTRUCTIONS = """\
Type each value; an empty line means that it cannot be had. Or type:
  COLUMN=VALUE         to enter another test      :list  to see the tests that fit the budget
  :known COLUMN=VALUE  if the chart has it: free  :undo  to take back the last
  :stop                to decide now"""
MOST_CLASSES_SHOWN = 5


class Entry(NamedTuple):
    values: dict[str, str]
    known: bool  # from the chart, and so free


class Dialogue:
    def __init__(self, method: SavedMethod, budget: float, identity: Identity) -> None:
        self._method, self._budget = method, budget
        self._schema, self._case = self._method.schema, Case(self._method, self._budget)
        self._identity = identity
        self._entered: list[Entry] = []
        self._form = form_of(self._schema)
        dearest_first = sorted(self._schema.features, key=lambda f: -f.price - f.group_fee)
        self._owners = {name: f for f in dearest_first for name in f.columns}
        self._names = Names(self._owners)

    def run(self, known: Sequence[str] = ()) -> None:
        """`known` are results from the chart, each COLUMN=VALUE."""
        _say(f"Deciding {self._schema.label}, with a budget of {self._money(self._budget)}.")
        _say(f"Policy {self._identity.id} ({self._identity.method}).")
        print(INSTRUCTIONS)
        try:
            for text in known:
                self._know(text)
            while (prices := round_prices(self._case)) and self._turn(prices):
                pass
        except EOFError:
            raise InputError(f"the input ended before a decision; {self._state()}") from None
        asked_to_stop = not self._case.stopped
        end_round(self._case)
        print()
        _say(reason_if_decided(self._case) if asked_to_stop else self._case.reason)
        numbers, decision = self._schema.numbers, self._case.decision
        title = "Prediction" if numbers else "Decision"
        title = "The model's estimate" if self._case.alerts else title
        _say(f"{title}: {numbers.written(float(decision)) if numbers else decision}")
        bought = ", ".join(str(step.feature) for step in self._case.steps[1:])
        _say(f"Bought: {bought or 'nothing'}")
        _say(f"In all: {self._state()}")

    def _turn(self, prices: dict[Feature, float]) -> bool:
        """Asks for the first of a round. False if the user wants the decision now."""
        print()
        _say(f"Next: {'; '.join(self._offer(*offer) for offer in prices.items())}")
        _say(f"  {self._case.reason}")
        feature = next(iter(prices))
        line = self._read(self._unknown(feature)[0])
        try:
            match line.split(maxsplit=1):
                case [word] if word.lower() == ":stop":
                    return False
                case [word] if word.lower() == ":list":
                    for offer in self._case.affordable.items():
                        _say(f"  {self._offer(*offer)}")
                case [word] if word.lower() == ":undo":
                    self._undo()
                case [word, *rest] if word.lower() == ":known":
                    self._know("".join(rest))
                case _:
                    self._enter(feature, line)
        except InputError as error:
            _say(f"  Not recorded: {error}")
        return True

    def _enter(self, feature: Feature, line: str) -> None:
        values = self._assignment(line) or {self._unknown(feature)[0]: line}
        if (first := next(iter(values))) not in feature.columns:
            feature = self._owners[first]
        # Refuse a typo at once, not after the rest of a panel has been typed.
        encode_observation(self._schema, dict.fromkeys(feature.columns) | values)
        for column in self._unknown(feature):
            # 120/80 also answers for the second number.
            answered = with_second_numbers(self._schema.columns, values)
            if column not in values and not answered.get(column):
                values[column] = self._read(column)
        if pending := [name for name, text in values.items() if text.strip().lower() == "pending"]:
            raise InputError(f"{quote(pending[0])} is pending; enter it once its result is in")
        if self._confirmed(values):
            self._case.observe(values)
            self._entered.append(Entry(values, known=False))
            _say(f"  {self._state()}")

    def _know(self, text: str) -> None:
        if (values := self._assignment(text)) is None:
            hint = suggestion(text.partition("=")[0], self._owners, "columns")
            raise InputError(f"a known result is COLUMN=VALUE, not {quote(text)}. {hint}")
        # A replay with more known would plan other rounds than those that were ordered.
        if self._method.stop.rounds and len(self._case.steps) > 1:
            raise InputError("known results come before the first round; :undo goes back")
        if self._confirmed(values):
            self._replay([*self._entered, Entry(values, known=True)])
            _say(f"  Known {', '.join(values)}; {self._state()}")

    def _assignment(self, line: str) -> dict[str, str] | None:
        """A column's name may itself hold an equals sign."""
        for cut in (at for at, letter in enumerate(line) if letter == "="):
            if column := self._names.find(line[:cut]):
                return {column: line[cut + 1 :]}
        return None

    def _confirmed(self, values: dict[str, str]) -> bool:
        for question in unusual_values(self._method, values).values():
            if input(_printable(f"  {question} [y/N] ")).strip().lower() not in ("y", "yes"):
                _say("  Not recorded.")
                return False
        return True

    def _undo(self) -> None:
        if not self._entered:
            _say("  There is nothing to take back.")
            return
        last = self._entered[-1]
        self._replay(self._entered[:-1])
        _say(f"  Took back {', '.join(last.values)}.")

    def _replay(self, entries: list[Entry]) -> None:
        """If this raises, the case is as it was."""
        chart = {name: value for e in entries if e.known for name, value in e.values.items()}
        case = Case(self._method, self._budget, chart)
        for entry in entries:
            if not entry.known:
                case.observe(entry.values)
        self._case, self._entered = case, entries

    def _unknown(self, feature: Feature) -> list[str]:
        """Its columns that have no result yet."""
        known = set().union(*filled_columns(self._case))
        return [column for column in feature.columns if column not in known]

    def _read(self, name: str) -> str:
        return input(_printable(f"  {name} ({self._form.hint(name)}): "))

    def _offer(self, feature: Feature, price: float) -> str:
        name = self._form.title(self._schema.features.index(feature))
        return f"{name}, price {self._money(price)}" if self._schema.priced else name

    def _state(self) -> str:
        likeliest = sorted(self._case.probabilities.items(), key=lambda item: -item[1])
        shown = ", ".join(f"{label} {p:.1%}" for label, p in likeliest[:MOST_CLASSES_SHOWN])
        if (numbers := self._schema.numbers) and (ends := self._case.interval):
            middle, low, high = map(numbers.written, (float(self._case.decision), *ends))
            shown = f"{middle} (90% interval {low} to {high})"
        return f"spent {self._money(self._case.spent)} of {self._money(self._budget)}; {shown}"

    def _money(self, amount: float) -> str:
        in_cents = self._schema.priced and round(amount, 2) == amount
        return f"{amount:,.2f}" if in_cents else f"{amount:,.15g}"


def _say(text: str) -> None:
    print(_printable(text))


def _printable(text: str) -> str:
    """A name from a data file must not be able to steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
