"""When two spellings mean the same, and how users' text is quoted back to them."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
_NEWER_ERRORS = ("#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!")
_MISSING_WORDS = ("na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n")
MISSING = frozenset(
    {"", "?", ".", "-", "--", "–", "—", *_MISSING_WORDS, *_SPREADSHEET_ERRORS, *_NEWER_ERRORS}
)
# These may be a column's categories, but are no number, date, yes or no.
MISSING_UNLESS_CATEGORY = frozenset(
    {"unknown", "missing"}
    | {f"not {word}" for word in ("done", "available", "recorded", "measured", "tested")}
)
YES_NO = {
    **dict.fromkeys(("yes", "y", "true", "t", "ja", "wahr", "oui", "vrai", "1"), 1.0),
    **dict.fromkeys(("no", "n", "false", "f", "nein", "falsch", "non", "faux", "0"), 0.0),
}
# Words for the two sides of one question. Other abbreviations are not safe: "A" is not "AB".
OPPOSITES: tuple[Mapping[str, float], ...] = (
    {**YES_NO, "j": 1, "si": 1, "sí": 1},
    {"male": 1, "m": 1, "man": 1, "female": 0, "f": 0, "woman": 0},
    {"positive": 1, "pos": 1, "negative": 0, "neg": 0},
    {"right": 1, "r": 1, "left": 0, "l": 0},
)

_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f"))
_WORD_BREAK = re.compile(r"(?<=[^\W\d_])[ _.-]+(?=[^\W_])|(?<=\d)[ _.-]+(?=[^\W\d_])")
_VALUE_BREAK = re.compile(_WORD_BREAK.pattern.replace("-]+", "-]"))  # "grade -1" keeps its sign
_DECIMAL = re.compile(r"(-?\d+)[.,](\d+)")


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", tidy(name)).casefold().replace("’", "'")


def loose_key(name: str) -> str:
    """The same for "White Cells", "white_cells" and R's "white.cells"; not for x_1_2 and x_12."""
    return _WORD_BREAK.sub("", name_key(name))


class Names:
    """Finds columns by names as a user spells them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_key = {name_key(name): name for name in names}
        self._by_loose_key: dict[str, str | None] = {}
        for name in self._by_key.values():
            key = loose_key(name)
            self._by_loose_key[key] = None if key in self._by_loose_key else name

    def find(self, name: object) -> str | None:
        """None also where only a loose spelling fits, and fits two."""
        return self._by_key.get(name_key(str(name))) or self._by_loose_key.get(loose_key(str(name)))


def heading_key(name: str) -> str:
    """For the fixed headings of price lists and penalties: "Group fee ($)" is group_fee."""
    return re.sub(r"[ -]", "_", re.sub(r"\s*[(\[].*", "", name_key(name)))


def tidy_value(value: object) -> str:
    """Like `tidy`; and a code is spelt as 3 whether the file has 3, 3.0 or 3,0."""
    text = tidy(str(value))
    if (number := _DECIMAL.fullmatch(text)) and not number[2].strip("0") and len(number[2]) < 3:
        return number[1]
    return text


def value_key(value: object) -> str:
    key = name_key(tidy_value(value))
    return key.replace(",", ".") if _DECIMAL.fullmatch(key) else key.removesuffix(".")


def meaning_key(values: Collection[str]) -> Callable[[str], str]:
    """A key that is the same for chest-pain and Chest_Pain; and among sexes, for M and male."""
    keys = set(map(value_key, values))
    # Beside other codes, as in 0, 1, 2 or T, N, M, a letter or digit stands for no word.
    codes = {key for key in keys if len(key) < 3}
    fitting = (w for w in OPPOSITES if codes <= w.keys() and {0, 1} <= set(map(w.get, keys)))
    sides = {word: f"side {side}" for word, side in next(fitting, {}).items()}
    return lambda value: sides.get(key := value_key(value)) or _VALUE_BREAK.sub("", key)


def find_categories(values: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """Each value's place in `names`, by the strictest key that fits exactly one of them."""
    found: dict[str, int] = {}
    unknown = set(values)
    for key in (tidy, name_key, value_key, meaning_key(names)):
        keys = list(map(key, names)) if unknown else []
        counts = Counter(keys)
        places = {name: place for place, name in enumerate(keys) if counts[name] == 1}
        found |= {value: places[name] for value in unknown if (name := key(value)) in places}
        unknown -= found.keys()
    return found


def quote(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(values: Iterable[object], most: int = 12) -> str:
    values = list(values)
    shown = ", ".join(map(quote, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def close_match(wrong: str, known: Iterable[object]) -> object | None:
    spellings = {name_key(str(value)): value for value in known}
    close = difflib.get_close_matches(name_key(wrong)[:200], spellings, n=1, cutoff=0.7)
    return spellings[close[0]] if close else None


def suggestion(wrong: str, known: Iterable[object], plural: str) -> str:
    known = list(known)
    if (close := close_match(wrong, known)) is not None:
        return f"Did you mean {quote(close)}?"
    return f"The {plural} are {listing(known)}."
