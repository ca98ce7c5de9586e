"""Refusing a run that could only waste model calls."""

from evaltrail.api.v1.dataset_pb2_grpc import DatasetServiceStub
from evaltrail.api.v1.run_pb2 import Run
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import CALL_SECONDS_MAX, Peers
from evaltrail.core.store.projection import counted
from evaltrail.experiment.runs import prompts
from evaltrail.experiment.runs.items import items_request

_FIRST_PAGE_ITEMS = 10
_LATER_PAGE_ITEMS = 2000


async def preflight(peers: Peers, call: Call, run: Run, item_count: int) -> None:
    if not item_count:
        raise Invalid(f"version {run.dataset_version} of the dataset has no active items")
    unfilled = prompts.variables_in(run.prompt.template)
    if run.prompt.template and not unfilled:
        raise Invalid(
            "the prompt has no variable such as {{input}}, so every item would send the same text"
        )
    lacks_expected = bool(run.evaluators)
    request = items_request(run, _FIRST_PAGE_ITEMS)
    datasets = DatasetServiceStub(peers["dataset"])
    offered: list[str] = []
    while unfilled or lacks_expected:
        page = await datasets.ListItems(request, metadata=call.metadata, timeout=CALL_SECONDS_MAX)
        for item in page.items:
            values = prompts.values_of(item)
            unfilled -= values.keys()
            offered = offered or list(values)
            lacks_expected &= not jsontext.is_given(item.expected_output)
        if not page.next_cursor:
            break
        request.cursor, request.limit = page.next_cursor, _LATER_PAGE_ITEMS
    if unfilled:
        raise Invalid(
            f"none of the {counted(item_count, 'item')} fills {_braced(sorted(unfilled))};"
            f" they offer {_braced(offered) or 'no variables, so run them without a prompt'}",
            reason="UNFILLED_VARIABLES",
        )
    if lacks_expected:
        raise Invalid(
            f"none of the {counted(item_count, 'item')} has an expected output to compare with",
            reason="NO_EXPECTED_OUTPUT",
        )


def _braced(names: list[str]) -> str:
    return ", ".join(f"{{{{{name}}}}}" for name in names)
