import sys

import pytest

from lpha_adapters.logs import open_log
from lpha_stream.errors import InputError
from tests.adapters.logs.helpers import opened, whole


def test_a_wrong_file_name_suggests_its_neighbour(tmp_path):
    (tmp_path / "rover.csv").touch()
    with pytest.raises(InputError, match=r"no such file. Did you mean 'rover.csv'"):
        open_log(tmp_path / "rovr.csv")


def test_a_folder_must_be_a_bag(tmp_path):
    with pytest.raises(InputError, match="no ROS 2 bag"):
        open_log(tmp_path)


@pytest.mark.parametrize(
    "suffix", ["csv", "csv.gz", "parquet", "jsonl", "msgpack", "bag", "mcap", "db3", "ulg", "xlsx"]
)
def test_a_file_of_noise_is_bad_input(tmp_path, suffix):
    with pytest.raises(InputError, match=f"noise.{suffix}: "):
        whole(opened(tmp_path, bytes(range(255, -1, -1)) * 9, f"noise.{suffix}"), ["speed"])


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "lpha_adapters.logs.ulog", raising=False)
    monkeypatch.setitem(sys.modules, "pyulog", None)
    with pytest.raises(InputError, match=r'pip install "lpha-stream\[px4\]"'):
        opened(tmp_path, b"ULog", "flight.ulg")
