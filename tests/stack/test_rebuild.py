import json
import shutil

from harness.stack import eventually
from tests.stack.history import every_read
from tests.support import Api, sql


def test_tables_come_back_from_the_log_however_they_are_lost(copy):
    with copy, Api(copy.url, copy.admin_key) as api:
        before = every_read(api)
        sql(copy, "DELETE FROM dataset.labels; UPDATE experiment.rows SET scores = '{}'")
        assert every_read(api) != before
        assert json.loads(copy.command("rebuild", "--json").stdout)["damaged"] == []
        assert every_read(api) == before

        sql(copy, "DROP SCHEMA gateway, dataset, experiment, scheduler, trace CASCADE")
        eventually(lambda: api.http.get("audit").is_success)
        assert every_read(api) == before

    shutil.rmtree(copy.directory.path / "postgres")
    with copy, Api(copy.url, copy.admin_key) as api:
        assert every_read(api) == before


def test_rebuild_starts_a_stopped_stack_and_stops_it_again(copy):
    assert "Rebuilt" in copy.command("rebuild").stdout
    assert copy.directory.running_stack() is None
