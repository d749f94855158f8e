import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def data_dir():
    """Real studies that cannot be redistributed."""
    if not os.environ.get("WELMAX_DATA_DIR"):
        pytest.skip("WELMAX_DATA_DIR is not set")
    return Path(os.environ["WELMAX_DATA_DIR"])
