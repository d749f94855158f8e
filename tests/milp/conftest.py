import pytest

from tests.milp.backends import BACKENDS, need


@pytest.fixture(params=BACKENDS)
def backend(request):
    return need(request.param)
