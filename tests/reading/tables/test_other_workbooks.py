"""LibreOffice's ods files and Excel's old xls files are read as xlsx files are."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.reading.tables.samples import build, encode_cases

NAMESPACE = "urn:oasis:names:tc:opendocument:xmlns"
STAYS = ("PT26H30M00S", "PT03H15M00S")


def text(value, rows=1):
    return (
        f'<table:table-cell office:value-type="string" table:number-rows-spanned="{rows}">'
        f"<text:p>{value}</text:p></table:table-cell>"
    )


def typed(kind, attribute, value):
    return f'<table:table-cell office:value-type="{kind}" office:{attribute}="{value}"/>'


def write_ods(folder):
    rows = [list(map(text, ("creatinine", "stay", "seen", "ward", "outcome")))] + [
        [
            text("0,9") if row == 1 else typed("float", "value", 1.234 + row),
            typed("time", "time-value", STAYS[row % 2]),
            typed("date", "date-value", f"1970-01-{row + 2:02}"),
            "<table:covered-table-cell/>" if row % 5 else text(("east", "west")[row % 2], 5),
            text(("well", "ill")[row % 2]),
        ]
        for row in range(20)
    ]
    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    body = f'<table:table-row table:number-rows-repeated="2">{margin}</table:table-row>'
    body += "".join(f"<table:table-row>{margin}{''.join(row)}</table:table-row>" for row in rows)
    names = " ".join(f'xmlns:{n}="{NAMESPACE}:{n}:1.0"' for n in ("office", "table", "text"))
    with zipfile.ZipFile(folder / "ward.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {names}><office:body><office:spreadsheet>"
            f'<table:table table:name="data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return folder / "ward.ods"


def stored_xls(_):
    """The same invented table, as xlwt writes it."""
    return Path(__file__).with_name("ward.xls")


@pytest.mark.parametrize("workbook", [write_ods, stored_xls])
def test_numbers_durations_dates_and_merged_cells(tmp_path, workbook):
    path = workbook(tmp_path)
    schema = build(path).schema
    creatinine, stay, seen, ward = encode_cases(schema, path).T
    np.testing.assert_allclose(creatinine[:3], [1.234, 0.9, 3.234])
    assert stay.tolist() == [26.5, 3.25] * 10 and seen.tolist() == list(range(1, 21))
    assert schema.columns[3].categories == ("east", "west")
    assert ward.tolist() == ([0] * 5 + [1] * 5) * 2
