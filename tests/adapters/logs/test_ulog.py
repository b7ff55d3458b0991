import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pyulog import ULog

from lpha_adapters.logs import open_log
from lpha_stream.errors import InputError
from tests.adapters.logs.helpers import opened, whole


@pytest.mark.parametrize("name", ["sample.ulg", "sample_appended_multiple.ulg"])
def test_every_topic_reads_as_pyulog_reads_it_unless_its_time_is_stuck(real_data, name):
    path = real_data / "logs/px4" / name
    log = open_log(path)
    for data in ULog(str(path)).data_list:
        topic = f"{data.name}:{data.multi_id}" if data.multi_id else data.name
        fields = [field for field in data.data if field != "timestamp" and "_padding" not in field]
        names, stamps = [f"{topic}.{field}" for field in fields], data.data["timestamp"]
        if len(stamps) > 1 and len(set(stamps)) == 1:
            with pytest.raises(InputError, match=f"'{topic}' never advances"):
                whole(log, names)
            continue
        time, values, _ = whole(log, names)
        expected = np.column_stack([data.data[field].astype(float) for field in fields])
        assert_array_equal(time, stamps / 1e6)
        assert_array_equal(values, np.where(np.isinf(expected), np.nan, expected))
    assert "cut_off" not in log.counts


def test_topics_interleave_by_time_and_a_cut_off_log_says_so(real_data, tmp_path, capsys):
    log = opened(tmp_path, (real_data / "logs/px4/sample.ulg").read_bytes()[:500_001], "flight.ulg")
    names = ["vehicle_attitude.rollspeed", "actuator_controls_0.control.0"]
    time, values, _ = whole(log, names)
    assert (np.diff(time) >= 0).all()
    for column, name in zip(values.T, names, strict=True):
        assert_array_equal(column[~np.isnan(column)], whole(log, [name]).values[:, 0])
    assert log.counts["cut_off"] == 1
    assert capsys.readouterr().out == ""
