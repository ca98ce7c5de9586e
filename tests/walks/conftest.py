import pytest

from tests.walks.world import world_of


@pytest.fixture
def world(stack, api):
    with world_of(stack, api) as made:
        yield made
