"""Experiments, runs, connections, prompts and evaluators, before and after each of their events."""

from evaltrail.api.v1.connection_pb2 import Connection, ConnectionSecrets
from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.api.v1.experiment_pb2 import Experiment
from evaltrail.api.v1.prompt_pb2 import SavedPrompt
from evaltrail.api.v1.run_pb2 import Run, RunStatus
from evaltrail.core import jsontext
from evaltrail.core.audit.fields import Fields, Secret, fields_of, named
from evaltrail.core.audit.past import Step
from evaltrail.core.audit.stories import Story, Things, folded
from evaltrail.core.rpc.declarations import spelled
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.rows.stories import ROW_STORIES

_SECRETS = {field.json_name for field in ConnectionSecrets.DESCRIPTOR.fields}


def _created(event: events.ExperimentCreated, details: Experiment) -> Fields:
    return fields_of(event) | named(experimentId=None) | fields_of(details)


def _experiment(things: Things, step: Step) -> None:
    experiment = things.setdefault(("experiment", step.target_id), {})
    match event := step.event:
        case events.ExperimentCreated():
            experiment |= _created(
                event, events.ExperimentDetails.FromString(step.details).experiment
            )
        case events.RunCreated():
            details = events.ExperimentDetails.FromString(step.details)
            experiment |= _created(event.experiment, details.experiment)
            things["run", step.target_id] = fields_of(details.run) | named(
                connectionId=event.connection_id, status="pending"
            )
        case events.ExperimentUpdated(name=name, base_experiment_id=base_id):
            experiment |= named(description=None, metadata=None, tags=None, lowerIsBetter=None)
            experiment |= fields_of(events.ExperimentDetails.FromString(step.details).experiment)
            experiment |= named(name=name, baseExperimentId=base_id or None)
        case events.ExperimentDeleted() | events.ExperimentUndeleted():
            experiment |= named(deleted=isinstance(event, events.ExperimentDeleted) or None)
        case _:
            _run(things["run", step.target_id], step)


def _run(run: Fields, step: Step) -> None:
    match event := step.event:
        case events.SliceClaimed():
            run |= named(status="running")
        case events.RunEnded(status=status):
            run |= named(status=spelled(RunStatus, status), error=None)
            run |= fields_of(events.RunFailure.FromString(step.details))
        case events.RunRetried() | events.RunRescored():
            run |= named(status="pending", error=None) | fields_of(Run.FromString(step.details))
            if event.HasField("max_cost"):
                run |= named(maxCost=event.max_cost)


def _connection(things: Things, step: Step) -> None:
    key, details = ("connection", step.target_id), events.ConnectionDetails.FromString(step.details)
    settings = named(baseUrl=details.base_url) | fields_of(details.settings)
    match step.event:
        case events.ConnectionCreated(name=name, provider=provider):
            things[key] = fields_of(Connection(name=name, provider=provider)) | settings
        case events.ConnectionUpdated(name=name, fields=changed):
            kept = {n: value for n, value in things[key].items() if n in ("provider", *_SECRETS)}
            secrets = {n: Secret(step.id) for n in changed if n in _SECRETS}
            things[key] = named(name=name) | kept | settings | secrets
        case events.ConnectionDeleted():
            del things[key]


def _prompt(things: Things, step: Step) -> None:
    key, event = ("prompt", step.target_id), step.event
    if not isinstance(event, events.PromptSaved | events.PromptLabelled):
        del things[key]
        return
    identity = named(name=event.name, version=event.version)
    if isinstance(event, events.PromptSaved):
        things[key] = identity | fields_of(SavedPrompt.FromString(step.details))
    for other in things.values():  # A label is on one version at a time.
        if other["name"] == identity["name"] and other.get("labels"):
            left = [
                each for each in jsontext.parse(str(other["labels"])) if each not in event.labels
            ]
            other |= named(labels=left or None)
    things[key] |= named(labels=list(event.labels) or None)


def _evaluator(things: Things, step: Step) -> None:
    key = ("evaluator", step.target_id)
    match step.event:
        case events.EvaluatorSaved(version=version):
            things[key] = fields_of(Evaluator.FromString(step.details)) | named(version=version)
        case events.EvaluatorDeleted():
            del things[key]


STORIES = {
    **folded(
        _experiment,
        *(events.ExperimentCreated, events.ExperimentUpdated),
        *(events.ExperimentDeleted, events.ExperimentUndeleted),
        *(events.RunCreated, events.SliceClaimed, events.RunEnded),
        *(events.RunRetried, events.RunRescored),
    ),
    **ROW_STORIES,
    events.GateDecided: Story(note=events.GateRecord),
    **folded(
        _connection, events.ConnectionCreated, events.ConnectionUpdated, events.ConnectionDeleted
    ),
    **folded(
        _prompt, events.PromptSaved, events.PromptLabelled, events.PromptDeleted, in_entity=True
    ),
    **folded(_evaluator, events.EvaluatorSaved, events.EvaluatorDeleted),
}
