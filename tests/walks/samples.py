"""A valid request for each RPC, as REST spells it. Each names the world's project or a thing of it.

One that uses a thing up makes that thing first, so the samples can be sent in any order.
"""

from harness.spans import batch_of
from tests.walks.world import fresh

_FILE = {"options": {"fileName": "items.csv"}, "data": b"input\nfrom a file\n"}
_ITEM = {"ids": ["i"]}


def _project(w):
    return {"projectId": w.project}


def _dataset(w):
    return {"datasetId": w.dataset}


def _experiment(w):
    return {"experimentId": w.experiment}


def _spans(w):
    request = batch_of(1)
    request.resource_spans[0].resource.attributes.add(
        key="evaltrail.project", value={"string_value": w.project}
    )
    return request


SAMPLES = {
    # Projects and keys
    "CreateProject": lambda _: {"name": fresh()},
    "ListProjects": lambda _: {},
    "UpdateProject": lambda w: _project(w) | {"name": fresh()},
    "CreateKey": lambda w: _project(w) | {"name": "k", "role": "viewer"},
    "ListKeys": _project,
    "RevokeKey": lambda w: {"keyId": w.new_key()},
    "AdoptSecretsKey": lambda w: {"fingerprint": w.fingerprint},
    "ResealSecrets": lambda _: {},
    # The audit trail and the journals
    "ListAuditEvents": _project,
    "GetAuditEvent": lambda w: {"eventId": w.event},
    "ExportAuditEvents": _project,
    "WatchAuditEvents": _project,
    "ReadAuditFeed": lambda w: _project(w) | {"onlyNew": True},
    "ListJournalEvents": lambda w: {"query": _project(w)},
    "GetJournalEvent": lambda w: {"query": {"eventId": w.event}},
    "ReadJournal": lambda _: {},
    "Rebuild": lambda _: {},
    # Datasets
    "CreateDataset": lambda w: _project(w) | {"name": fresh()},
    "ListDatasets": _project,
    "GetDataset": _dataset,
    "UpdateDataset": lambda w: _dataset(w) | {"metadata": {"k": fresh()}, "inputSchema": {}},
    "DeleteDataset": lambda w: {"datasetId": w.scheduled_dataset()},
    "UndeleteDataset": lambda w: {"datasetId": w.deleted("datasets", w.api.dataset())},
    "EraseDataset": lambda w: {"datasetId": w.scheduled_dataset()},
    "WriteItems": lambda w: _dataset(w) | {"items": [{"input": 1}]},
    "ArchiveItems": lambda w: _ITEM | {"datasetId": w.new_dataset()},
    "UnarchiveItems": lambda w: (
        _ITEM | {"datasetId": w.new_dataset(("POST", "/items:archive", _ITEM))}
    ),
    "DeleteItems": lambda w: _ITEM | {"datasetId": w.new_dataset()},
    "EraseItems": lambda w: _ITEM | {"datasetId": w.new_dataset()},
    "ListItems": _dataset,
    "FindItems": lambda w: _ITEM | _dataset(w),
    "ImportItems": lambda w: _FILE | _dataset(w),
    "ImportDataset": lambda w: _FILE | _project(w) | {"name": fresh()},
    "ExportItems": _dataset,
    "ListVersions": _dataset,
    "GetVersion": lambda w: _dataset(w) | {"version": 1},
    "DiffVersions": lambda w: _dataset(w) | {"from": 0},
    "RestoreVersion": lambda w: {"datasetId": w.new_dataset(), "version": 0},
    "SetLabel": lambda w: _dataset(w) | {"label": "prod"},
    "RemoveLabel": lambda w: {"datasetId": w.new_dataset(("PUT", "/labels/l", {})), "label": "l"},
    "ListItemHistory": lambda w: _dataset(w) | {"itemId": "i"},
    # Experiments
    "CreateExperiment": lambda w: _project(w) | {"name": fresh()},
    "ListExperiments": _project,
    "GetExperiment": _experiment,
    "UpdateExperiment": lambda w: _experiment(w) | {"tags": [fresh()]},
    "DeleteExperiment": lambda w: {"experimentId": w.api.experiment()},
    "UndeleteExperiment": lambda w: {"experimentId": w.deleted("experiments", w.api.experiment())},
    "EraseExperiment": lambda w: {"experimentId": w.new_experiment()},
    "CountExperiments": lambda w: {"datasetIds": [w.dataset]},
    "WriteRows": lambda w: _experiment(w) | {"rows": [{"input": 1}]},
    "StreamRows": lambda w: _experiment(w) | {"rows": [{"input": 2}]},
    "EraseRows": lambda w: {"experimentId": w.new_experiment(), "ids": ["r"]},
    "EraseItemRows": lambda w: {"datasetId": w.used_dataset(), "itemIds": ["i"]},
    "AddFeedback": lambda w: _experiment(w) | {"feedback": [{"id": "r", "comment": "c"}]},
    "ExportRows": _experiment,
    "ListRows": _experiment,
    "FindRows": lambda w: _experiment(w) | {"rowIds": ["r"]},
    "GetSummary": _experiment,
    "CompareExperiments": lambda w: {"experimentIds": [w.experiment, w.other_experiment]},
    "GetBreakdown": lambda w: _experiment(w) | {"by": "tag"},
    "ListFlips": _experiment,
    "GetAgreement": lambda w: _experiment(w) | {"score": "s"},
    "Gate": lambda w: _experiment(w) | {"noBase": True},
    "SearchText": lambda w: _project(w) | {"text": "fidential"},
    "FindEvents": lambda w: {"query": _project(w) | {"text": "fidential"}},
    "FindText": lambda w: {"query": _project(w) | {"text": "fidential"}},
    # Connections, prompts and evaluators
    "CreateConnection": lambda w: _project(w) | {"name": fresh(), "baseUrl": w.model.url},
    "ListConnections": _project,
    "GetConnection": lambda w: {"connectionId": w.connection},
    "UpdateConnection": lambda w: {"connectionId": w.connection, "apiKey": fresh()},
    "TestConnection": lambda w: {"connectionId": w.connection, "model": "fake"},
    "DeleteConnection": lambda w: {"connectionId": w.new_connection()},
    "CreatePrompt": lambda w: _project(w) | {"name": fresh(), "template": "{{input}}"},
    "ListPrompts": _project,
    "GetPrompt": lambda w: {"promptId": w.prompt},
    "LabelPrompt": lambda w: {"promptId": w.prompt, "labels": ["prod"]},
    "DeletePrompt": lambda w: {"promptId": w.new_prompt()},
    "CreateEvaluator": lambda w: {"evaluator": _project(w) | {"name": fresh(), "type": "contains"}},
    "ListEvaluators": _project,
    "GetEvaluator": lambda w: {"evaluatorId": w.evaluator},
    "UpdateEvaluator": lambda w: {"evaluatorId": w.evaluator, "evaluator": {"name": fresh()}},
    "DeleteEvaluator": lambda w: {"evaluatorId": w.new_evaluator()},
    "ScoreRow": lambda w: {
        "evaluator": _project(w) | {"name": "e", "type": "regex", "pattern": "a"},
        "row": {"output": "a"},
    },
    # Runs
    "StartRun": lambda w: w.run_request(),
    "StartScheduledRun": lambda w: {
        "run": w.run_request(),
        "schedule": {"id": w.schedule, "name": "schedule"},
    },
    "PreflightRun": lambda w: {"run": w.run_request()},
    "ListRuns": _project,
    "GetRun": lambda w: {"runId": w.run},
    "WatchRun": lambda w: {"runId": w.run},
    "RetryRun": lambda w: {"runId": w.run_to_retry},
    "RescoreRun": lambda w: {"runId": w.run_to_rescore, "evaluatorIds": [w.evaluator]},
    "CancelRun": lambda w: {"runId": w.new_run()},
    "ClaimSlice": lambda w: {"slice": {"runId": w.new_run()}},
    "ListTasks": lambda w: {"slice": {"runId": w.new_run()}},
    "RecordResults": lambda w: {
        "attempt": w.new_attempt(),
        "batch": 1,
        "results": [{"row": {"id": "i", "output": "a"}}],
    },
    "FinishSlice": lambda w: {"attempt": w.new_attempt()},
    "ExchangePermits": lambda w: {"connectionId": w.connection, "worker": "w"},
    # Schedules
    "CreateSchedule": lambda w: {"run": w.run_request(), "every": {"days": 1}},
    "PreviewSchedule": lambda _: {"every": {"days": 1}},
    "ListSchedules": _project,
    "GetSchedule": lambda w: {"scheduleId": w.schedule},
    "UpdateSchedule": lambda w: {"scheduleId": w.schedule, "every": {"days": 2}},
    "DeleteSchedule": lambda w: {"scheduleId": w.new_schedule()},
    "TriggerSchedule": lambda w: {"scheduleId": w.new_schedule()},
    "ListFirings": lambda w: {"scheduleId": w.schedule},
    "EndSchedules": lambda w: {"datasetId": w.scheduled_dataset()},
    # Traces
    "Export": _spans,
    "ListTraces": _project,
    "GetTrace": lambda w: {"traceId": w.trace},
    "GetRowTrace": lambda w: {"experimentId": w.run, "rowId": w.api.rows(w.run)[0]["id"]},
    "FindSpans": lambda w: _project(w) | {"aliases": ["a"]},
    "AddTraceFeedback": lambda w: {"traceId": w.trace, "comment": "c"},
    "WriteTraceScores": lambda w: _project(w) | {"scores": [{"traceId": w.trace, "comment": "c"}]},
    "ListTraceScores": _project,
    "EraseTrace": lambda w: _project(w) | {"traceId": w.new_trace()},
    "EraseTraces": lambda w: _project(w) | {"ids": [w.new_trace()]},
    "EraseTraceScores": lambda w: _project(w) | {"ids": w.new_comments()},
    "AddTracesToDataset": lambda w: _dataset(w) | {"traceId": w.trace},
}
