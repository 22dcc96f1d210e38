"""Finding the header among a file's first rows, below any title."""

from collections.abc import Iterable, Sequence

from afa.reading.tables.spelling import loose_key, tidy

SAMPLE_ROWS = 100


def find_header(rows: Sequence[Sequence[str]], expected: Iterable[str]) -> int:
    """The first row with the most `expected` names, else the first that is about full."""
    keys = {loose_key(str(name)) for name in expected}
    filled = [[cell for cell in row if tidy(cell)] for row in rows]
    widest = max(map(len, filled))
    # A title may be the label's name, so a row that is mostly empty does not count.
    full = [index for index, cells in enumerate(filled) if len(cells) > widest / 2]
    return max(full, key=lambda index: len(keys & set(map(loose_key, filled[index]))))


def skipped_notes(
    name: str, above: Sequence[Sequence[str]], header: Sequence[str], has_values: Sequence[bool]
) -> tuple[str, ...]:
    notes = []
    if any(tidy(cell) for row in above for cell in row):
        notes.append(f"{name}: the header is in row {len(above) + 1}; what is above it is skipped.")
    notes += [
        f"Warning: column {position} of {name} has no heading, and is left out."
        for position, (heading, used) in enumerate(zip(header, has_values, strict=True), 1)
        if used and not tidy(heading)
    ]
    return tuple(notes)
