import json
import os
import subprocess
import sys

from numpy.testing import assert_allclose

from tests.plants import REPLAY_DATA

SCRIPT = f"""
import json
import numpy as np
from numba.core import event
from lpha_stream import Model, Monitor

with event.install_recorder("numba:compile") as starting:
    monitor = Monitor(Model.load({str(REPLAY_DATA / "rover-noisy.json")!r}))
with event.install_recorder("numba:compile") as running:
    voltage = np.repeat([3.0, -4, 6, -2], 60)
    events = monitor.feed(np.arange(240) / 100, np.c_[voltage, 0.9 * voltage + np.sin(np.arange(240)) / 3])
    events += monitor.accept(events[1].run()) + monitor.tick(100) + monitor.flush()
print(json.dumps([len(starting.buffer), len(running.buffer), events[0].rows.tolist()]))
"""


def run(**environment):
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], env=os.environ | environment))


def test_kernels_compile_once_before_any_sample_and_agree_on_any_processor(tmp_path):
    generic = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_NAME": "generic"}
    compiled_at_start, compiled_later, rows = run(**generic)
    assert compiled_at_start > 0
    assert compiled_later == 0
    assert run(**generic) == [0, 0, rows]
    assert_allclose(run()[2], rows, rtol=1e-7, atol=1e-7)

    for stored in tmp_path.rglob("silence.overdue_from*"):
        stored.write_bytes(b"cut off")
    assert run(**generic)[1:] == [0, rows]


def test_help_does_not_import_numba():
    script = "import sys, lpha_adapters.cli.main; sys.exit('numba' in sys.modules or 'polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
