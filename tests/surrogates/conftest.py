import numpy as np
import pytest

from labctl.core.threads import one_thread


@pytest.fixture(autouse=True, scope="module")
def single_threaded():
    with one_thread(with_torch=True):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(1)
