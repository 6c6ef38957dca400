"""``readings.csv`` after other programs have had it."""

import io

import pandas as pd
import pytest

from monai_siamgap import UserError
from monai_siamgap.labels.readings import ReaderGrade, add_reading, read_readings

FILM = "ab" * 32
READINGS = [ReaderGrade("Müller", FILM, "0", "2", sampled="1"), ReaderGrade("Bo", FILM, "1", "0", "L")]
LATER = ReaderGrade("Cy", FILM, "drawn-0", "replaced", box="1 2 300 400")


@pytest.fixture
def file(tmp_path):
    for reading in (ReaderGrade("Bo", FILM, "0", "4"), ReaderGrade("Bo", FILM, "0", ""), *READINGS):
        add_reading(tmp_path, reading)
    return tmp_path / "readings.csv"


def by_pandas(content, **options):
    return pd.read_csv(io.BytesIO(content)).to_csv(**options).encode()


SAVED = {
    "pandas": lambda it: by_pandas(it, index=False),
    "with an index": by_pandas,
    "no final newline": bytes.rstrip,
    "a German Excel": lambda it: b"\xef\xbb\xbf" + it.replace(b",", b";").rstrip(),
    "an old Mac's Excel": lambda it: it.replace(b"\r\n", b"\r"),
    "empty lines": lambda it: it + b",,,,,,,,\r\n\r\n",
    "killed in a line": lambda it: it + f"Bo,{FILM},1,3".encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_that_was_saved_again_loses_no_reading_and_goes_on(file, how):
    file.write_bytes(SAVED[how](file.read_bytes()))
    assert read_readings(file.parent) == READINGS
    add_reading(file.parent, LATER)
    assert read_readings(file.parent) == [*READINGS, LATER]


@pytest.mark.parametrize(
    "cells", ["0,2.5,,0,,,", "0,5,,0,,,", "0,2,X,0,,,", "0,2,,,,,", "0,2,,0,1 2,,", "0,2", "0,2,,0,,,,x"]
)
def test_a_line_that_cannot_be_read_stops_with_its_number(file, cells):
    file.write_bytes(file.read_bytes() + f"Bo,{FILM},{cells}\n".encode())
    with pytest.raises(UserError, match="line 6 is no reading"):
        read_readings(file.parent)


def test_another_encoding_is_refused_with_the_remedy(file):
    file.write_bytes(file.read_bytes().decode().encode("cp1252"))
    with pytest.raises(UserError, match="CSV UTF-8"):
        read_readings(file.parent)


def test_a_name_in_another_case_is_the_same_reader(file):
    add_reading(file.parent, again := ReaderGrade("MÜLLER", FILM, "0", "3"))
    assert read_readings(file.parent) == [READINGS[1], again]
