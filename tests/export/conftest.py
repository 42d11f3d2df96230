import pytest

from tests.export.models import make_mixed_rows, make_random_model


@pytest.fixture(scope="module")
def model():
    return make_random_model(make_mixed_rows())
