import pytest
from support.code_agent import forget_modules


@pytest.fixture(autouse=True)
def _own_modules():
    yield
    forget_modules()
