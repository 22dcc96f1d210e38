"""One case, question by question, in a terminal."""

from afa.core.errors import InputError
from afa.core.prices import Feature
from afa.policy import Policy, limited
from afa.reading.tables.pairs import with_second_numbers
from afa.reading.tables.spelling import Names
from afa.running.case import Case
from afa.running.forms import form_of
from afa.running.observations import encode_observation

INSTRUCTIONS = """\
Type each value; an empty line means that it cannot be had. Or type:
  COLUMN=VALUE  to enter another test     :list  to see the tests that fit the budget
  :undo         to take back the last     :stop  to decide now"""
MOST_CLASSES_SHOWN = 5


class Dialogue:
    def __init__(self, policy: Policy, budget: float | None, confidence: float | None) -> None:
        self._method, self._budget = limited(policy, budget, confidence)
        self._schema, self._case = self._method.schema, Case(self._method, self._budget)
        self._entered: list[dict[str, str]] = []
        self._form = form_of(self._schema)
        self._owners = {name: f for f in self._schema.features for name in f.columns}
        self._names = Names(self._owners)

    def run(self) -> None:
        _say(f"Deciding {self._schema.label}, with a budget of {self._money(self._budget)}.")
        print(INSTRUCTIONS)
        try:
            while (feature := self._case.next_feature()) and self._turn(feature):
                pass
        except EOFError:
            raise InputError(f"the input ended before a decision; {self._state()}") from None
        print()
        _say(f"Decision: {self._case.decision}")
        _say(
            f"Bought: {', '.join(str(step.feature) for step in self._case.steps[1:]) or 'nothing'}"
        )
        _say(f"In all: {self._state()}")

    def _turn(self, feature: Feature) -> bool:
        """False if the user wants the decision now."""
        print()
        _say(f"Next: {self._offer(feature)}")
        line = self._read(feature.columns[0])
        match line.strip().lower():
            case ":stop":
                return False
            case ":list":
                for other in self._case.affordable:
                    _say(f"  {self._offer(other)}")
            case ":undo":
                self._undo()
            case _:
                try:
                    self._enter(feature, line)
                except InputError as error:
                    _say(f"  Not recorded: {error}")
        return True

    def _enter(self, feature: Feature, line: str) -> None:
        values = {feature.columns[0]: line}
        for cut in (at for at, letter in enumerate(line) if letter == "="):
            if column := self._names.find(line[:cut]):
                feature, values = self._owners[column], {column: line[cut + 1 :]}
                break
        # Refuse a typo at once, not after the rest of a panel has been typed.
        encode_observation(self._schema, dict.fromkeys(feature.columns) | values)
        for column in feature.columns:
            # 120/80 also answers for the second number.
            if column not in values and not with_second_numbers(self._schema.columns, values).get(
                column
            ):
                values[column] = self._read(column)
        self._case.observe(values)
        self._entered.append(values)
        _say(f"  {self._state()}")

    def _undo(self) -> None:
        if not self._entered:
            _say("  There is nothing to take back.")
            return
        _say(f"  Took back {', '.join(self._entered.pop())}.")
        self._case = Case(self._method, self._budget)
        for values in self._entered:
            self._case.observe(values)

    def _read(self, name: str) -> str:
        return input(_printable(f"  {name} ({self._form.hint(name)}): "))

    def _offer(self, feature: Feature) -> str:
        name = self._form.title(self._schema.features.index(feature))
        price = self._case.affordable[feature]
        return f"{name}, price {self._money(price)}" if self._schema.priced else name

    def _state(self) -> str:
        likeliest = sorted(self._case.probabilities.items(), key=lambda item: -item[1])
        shown = ", ".join(f"{label} {p:.1%}" for label, p in likeliest[:MOST_CLASSES_SHOWN])
        return f"spent {self._money(self._case.spent)} of {self._money(self._budget)}; {shown}"

    def _money(self, amount: float) -> str:
        in_cents = self._schema.priced and round(amount, 2) == amount
        return f"{amount:,.2f}" if in_cents else f"{amount:,.15g}"


def _say(text: str) -> None:
    print(_printable(text))


def _printable(text: str) -> str:
    """A name from a data file must not be able to steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
