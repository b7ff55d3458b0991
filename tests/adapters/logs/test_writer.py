import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from lpha_adapters.logs import TableWriter, open_log, writer
from lpha_stream.errors import InputError
from tests.adapters.logs.helpers import whole

SUFFIXES = ["csv", "csv.gz", "tsv", "parquet", "jsonl", "jsonl.gz", "msgpack"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_gives_back_the_very_same_samples(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(writer, "_ROW_GROUP", 30)
    random = np.random.default_rng(0)
    time, speed = 1.7e9 + np.arange(100) / 30, random.normal(size=100) * 10.0 ** random.integers(-20, 20, 100)
    speed[3] = np.nan
    names = ["=ice", 'wet, "soft"', "-1", ""]
    modes = pl.Series(names * 25, dtype=pl.Enum(names))
    path = tmp_path / f"run.{suffix}"
    with TableWriter(path) as table:
        for rows in (slice(0, 0), slice(0, 40), slice(40, 90), slice(90, 100)):
            table.write({"time": time[rows], "speed": speed[rows], "mode": modes[rows]})
    log = open_log(path)
    read = whole(log, ["speed"], label="mode")
    assert_array_equal(read.time, time)
    assert_array_equal(read.values[:, 0], speed)
    assert (read.labels.tolist(), log.warnings, list(tmp_path.iterdir())) == (names * 25, [], [path])


@pytest.mark.parametrize("texts", [np.array, lambda names: pl.Series(names, dtype=pl.Enum(names))])
def test_text_stays_text_in_a_spreadsheet(capsys, texts):
    with TableWriter("-") as table:
        table.write({"@name": texts(["=1+1", "-1", "ice", ""]), "x": np.array([-1.5, np.nan, 0, 0])})
    assert capsys.readouterr().out == "'@name,x\n'=1+1,-1.5\n-1,\nice,0.0\n,0.0\n"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_keeps_the_old_file(tmp_path, suffix):
    path = tmp_path / f"run.{suffix}"
    path.write_text("old")
    with pytest.raises(ValueError, match="columns"), TableWriter(path) as table:  # noqa: PT012
        table.write({"a": np.zeros(2)})
        table.write({"b": np.zeros(2)})
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.parametrize(
    ("name", "cause"), [("run.xlsx", "Use one of .csv"), ("absent/run.csv", "cannot write")]
)
def test_a_bad_destination_is_refused_at_once(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause), TableWriter(tmp_path / name):
        pass
