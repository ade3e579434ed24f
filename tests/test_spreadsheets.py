import math

import numpy as np
import pytest

from surehand import SurehandError
from surehand.utils.spreadsheets import read_sheet

KNOWN = ("trial", "distance", "velocity", "angular_velocity", "time", "brightness", "confidence")


@pytest.fixture
def sheet(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_sheet(str(tmp_path / "t.csv"), KNOWN, {"speed": "velocity"})

    return read


@pytest.mark.parametrize("name", ["👩\u200d🔧 ✅", "run 🤖", "16 ℃, 93 µm", "é", "试验", "Диду"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_read_as_it_is(sheet, name, encoding):
    assert sheet(f"trial;distance\n{name};1\n", encoding).columns["trial"] == [name]


def test_a_trial_has_one_spelling(sheet):
    names = [
        "BRIGHT",
        "bright",
        " bright",
        "bright",
        "\uff42right.",
        "caf\u00e9",
        "Cafe\u0301",
        "dim",
    ]
    trials = sheet("\n".join(["trial", *names])).columns["trial"]
    assert trials == ["bright"] * 5 + ["caf\u00e9"] * 2 + ["dim"]


@pytest.mark.parametrize(
    ("header", "name", "value"),
    [
        ("velocity (mm/s)", "velocity", 0.002),
        ("Speed [m s^-1]", "velocity", 2),
        ("speed_mps", "velocity", 2),
        ("speed_kmh", "velocity", 2 / 3.6),
        ("Distance in cm", "distance", 0.02),
        ("distance/mm", "distance", 0.002),
        ("distance (metres)", "distance", 2),
        ("distance\n(cm)", "distance", 0.02),
        ("angular_velocity_deg_s", "angular_velocity", math.radians(2)),
        ("Angular velocity (°/s)", "angular_velocity", math.radians(2)),
        ("time (µs)", "time", 2e-6),
        ("confidence %", "confidence", 0.02),
    ],
)
def test_units_are_converted(sheet, header, name, value):
    assert sheet(f"{header}\n2\n").numbers(name) == pytest.approx([value])


@pytest.mark.parametrize(
    "header", ["distance (ms)", "velocity (m)", "time (m/s)", "confidence (cm)", "brightness (%)"]
)
def test_a_unit_must_fit_its_column(sheet, header):
    with pytest.raises(SurehandError, match="does not fit"):
        sheet(f"{header}\n2\n").numbers(header.split()[0])


def test_a_column_that_only_starts_alike_is_another_column(sheet):
    assert sheet("distance_error,distance_2,distance\n1,2,3").numbers("distance") == [3]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.250", "0.5"], [1.25, 0.5]),
        (["1.250", "2"], [1.25, 2]),
        (["1,250", "0,5"], [1.25, 0.5]),
        (["1,250", "0.5"], [1250, 0.5]),
        (["1.250", "0,5"], [1250, 0.5]),
        (["1.234,5", "\u22122,5e-1"], [1234.5, -0.25]),
        (["\uff10\uff0e\uff15"], [0.5]),
        (["", "n/a", "1"], [np.nan, np.nan, 1]),
    ],
)
def test_the_file_decides_its_decimal_mark(sheet, cells, values):
    table = sheet("\n".join(["trial;distance", *(f"v1.2;{cell}" for cell in cells)]))
    np.testing.assert_array_equal(table.numbers("distance", optional=True), values)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a;1,250;x\nb;2;x", "row 2: .* could be a fraction or thousands"),
        ("a;inf;x", "row 2: .* not a number"),
        ("a;1;x\nb;;x", "row 3: .* not a number"),
        ("a;5%;x", "cannot be a percentage"),
        ('a;1;"12 inch\nb;2;x\nc;3;x', "row 2 opens a quote"),
    ],
)
def test_an_ambiguous_cell_is_named(sheet, rows, message):
    with pytest.raises(SurehandError, match=message):
        sheet(f"trial;distance;note\n{rows}").numbers("distance")


def test_a_row_of_units_and_a_row_of_totals_are_not_data(sheet, caplog):
    table = sheet("trial,distance\nname,[cm]\na,10\nb,30\nAverage,20\n")
    assert table.numbers("distance").tolist() == [0.1, 0.3] and table.lines == [3, 4]
    assert "Skipped row 5" in caplog.text


def test_rows_that_are_commented_out_are_counted(sheet, caplog):
    assert sheet("trial,distance\n#1,1\n# b,2\n").columns["trial"] == ["#1"]
    assert "Skipped 1 rows" in caplog.text
