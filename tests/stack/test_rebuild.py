import json
import shutil

import pytest

from harness.stack import Stack, eventually
from tests.stack.history import every_read, make_history
from tests.support import Api, sql


@pytest.fixture
def before(own_stack, model):
    make_history(own_stack.api, model)
    return every_read(own_stack.api)


def test_with_the_database_deleted_every_read_gives_the_same_answer(own_stack, before):
    own_stack.__exit__()
    shutil.rmtree(own_stack.directory.path / "postgres")
    with Stack(own_stack.directory.path) as again, Api(again.url, again.admin_key) as api:
        assert every_read(api) == before


def test_schemas_dropped_under_a_running_stack_come_back(own_stack, before):
    sql(own_stack, "DROP SCHEMA gateway, dataset, experiment, scheduler, trace CASCADE")
    eventually(lambda: own_stack.api.http.get("audit").is_success)
    assert every_read(own_stack.api) == before


def test_rebuild_mends_the_tables_of_a_running_stack_and_of_a_stopped_one(own_stack, before):
    sql(own_stack, "DELETE FROM dataset.labels; UPDATE experiment.rows SET scores = '{}'")
    assert every_read(own_stack.api) != before
    assert json.loads(own_stack.command("rebuild", "--json").stdout)["damaged"] == []
    assert every_read(own_stack.api) == before

    own_stack.__exit__()
    assert "Rebuilt" in own_stack.command("rebuild").stdout
    assert own_stack.directory.running_stack() is None
