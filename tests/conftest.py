import os
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def real_data():
    """The folder of public robot logs, which is kept beside the checkout (docs/benchmarks.md)."""
    if not (SHARED / "data").is_dir() and not os.environ.get("CI"):
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED / "data"
