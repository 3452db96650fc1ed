"""The tests of this folder use whichever `sumac` package is installed."""

import pytest
import sumac


@pytest.fixture
def s():
    return sumac.Session()
