"""Converting between a test's units: by rule where one holds for every substance, or as told."""

import re
from collections.abc import Iterable

from afa.reading.cells.measurements import unit_key
from afa.reading.cells.spelling import name_key, tidy

_PREFIXES = {"": 1, "k": 1e3, "d": 0.1, "c": 0.01, "m": 1e-3, "u": 1e-6, "n": 1e-9}
_PREFIXES |= {"p": 1e-12, "f": 1e-15}
_PREFIXED = re.compile(rf"([{''.join(_PREFIXES)}]?)(g|mol|eq|l|m|pa|osm|kat|i?u)")
_POWER = re.compile(r"10e?([0-9]{1,2})")
# A key of `unit_key`: what it measures, and its size.
_OTHERS = {
    **dict.fromkeys(("", "#", "1", "cell"), ("count", 1)),
    **{"k": ("count", 1e3), "thou": ("count", 1e3), "mm3": ("l", 1e-6), "cumm": ("l", 1e-6)},
    **{"mmhg": ("pa", 133.322), "torr": ("pa", 133.322), "lb": ("g", 453.592), "in": ("m", 0.0254)},
    **{"s": ("s", 1), "min": ("s", 60), "h": ("s", 3600), "d": ("s", 86_400)},
}
_TEMPERATURES = {"c": (1.0, 0.0), "cel": (1.0, 0.0), "f": (5 / 9, -160 / 9)}  # to Celsius
_EQUAL = re.compile(r"([0-9]+(?:[.,][0-9]+)?(?:e[+-]?[0-9]+)?) +(\S.*)")
_NO_UNIT = {"", "n/a", "na", "none", "unk", "null", "-", "?", "concept 0"}

Conversion = tuple[float, float]  # multiply, then add


def names_a_unit(text: str | None) -> bool:
    return name_key(text or "") not in _NO_UNIT


def is_known_unit(text: str) -> bool:
    """Such as mg/dL: a ratio of two units that convert by rule."""
    measures = _measured(unit_key(text))[0]
    return len(measures) == 2 and measures[1] != "count" and "other" not in "".join(measures)


def read_unit(cell: str) -> tuple[str, tuple[tuple[float, str], ...]] | None:
    """From "mg/dL = 88.4 µmol/L": the unit, and what one of it equals. None if it is malformed."""
    unit, *others = (tidy(part) for part in cell.split("="))
    found = [_EQUAL.fullmatch(other) for other in others]
    equals = tuple((float(one[1].replace(",", ".")), one[2]) for one in found if one)
    sound = len(equals) == len(others) and all(amount > 0 for amount, _ in equals)
    return (unit.removeprefix("1 "), equals) if unit and sound else None


def conversion(source: str, target: str, equals: Iterable[tuple[float, str]]) -> Conversion | None:
    """None if it depends on the substance, and `equals` does not say."""
    for amount, unit in [*equals, (1.0, target)]:
        if found := _by_rule(unit_key(source), unit_key(unit)):
            return found[0] / amount, found[1] / amount
    return None


def _by_rule(source: str, target: str) -> Conversion | None:
    if source == target:
        return 1.0, 0.0
    if source in _TEMPERATURES and target in _TEMPERATURES:
        (scale, shift), (to_scale, to_shift) = _TEMPERATURES[source], _TEMPERATURES[target]
        return scale / to_scale, (shift - to_shift) / to_scale
    (measures, size), (to_measures, to_size) = _measured(source), _measured(target)
    return (size / to_size, 0.0) if measures == to_measures else None


def _measured(key: str) -> tuple[list[str], float]:
    """Of mg/dl: g and l, and 0.01."""
    measures, size = [], 1.0
    for place, part in enumerate(key.split("/")):
        measure, factor = _OTHERS.get(part, (f"other {part}", 1))
        if power := _POWER.fullmatch(part):
            measure, factor = "count", 10.0 ** int(power[1])
        # Alone, mM is millimolar and M/uL millions, so metres count only as cm, m and in.
        elif (found := _PREFIXED.fullmatch(part)) and (found[2] != "m" or key in ("cm", "m")):
            measure, factor = found[2].removeprefix("i"), _PREFIXES[found[1]]
        measures.append(measure)
        size *= 1 / factor if place else factor
    return measures, size
