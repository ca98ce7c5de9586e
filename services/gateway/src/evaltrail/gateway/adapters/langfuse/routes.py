"""The routes that are offered."""

from typing import Any

from starlette.routing import Router

from evaltrail.core.rpc.keyring import Keyring
from evaltrail.gateway.adapters.backend import Backend, Handler, Services, adapter
from evaltrail.gateway.adapters.langfuse import datasets, prompts, reading, recording, scores


async def get_projects(backend: Backend) -> Any:
    project = backend.call.keyring.projects[await backend.call.project("")]
    organization = {"id": "evaltrail", "name": "Evaltrail"}
    return {
        "data": [
            {"id": project.id, "name": project.name, "metadata": {}, "organization": organization}
        ]
    }


# A name may hold a slash.
_ROUTES: dict[str, Handler] = {
    "GET projects": get_projects,
    "POST v2/datasets": datasets.save_dataset,
    "GET v2/datasets": datasets.list_datasets,
    "GET v2/datasets/{name:path}": datasets.get_dataset,
    "POST dataset-items": datasets.save_item,
    "GET dataset-items": datasets.list_items,
    "GET dataset-items/{id_:path}": datasets.get_item,
    "DELETE dataset-items/{id_:path}": datasets.delete_item,
    "POST v2/prompts": prompts.save_prompt,
    "GET v2/prompts/{name:path}": prompts.get_prompt,
    "PATCH v2/prompts/{name:path}/versions/{version:int}": prompts.label_prompt,
    "POST otel/v1/traces": recording.receive_spans,
    "POST dataset-run-items": recording.link_item,
    "POST scores": scores.save_scores,
    "POST ingestion": scores.ingest,
    "GET v2/scores": scores.list_version_2,
    "GET v3/scores": scores.list_version_3,
    "GET experiments": reading.list_experiments,
    "GET experiment-items": reading.list_experiment_items,
    "GET datasets/{name:path}/runs": reading.list_runs,
    "GET datasets/{name:path}/runs/{run:path}": reading.get_run,
    "GET traces/{id_}": reading.get_trace,
}


def router(keyring: Keyring, services: Services) -> Router:
    routes = [(line.replace(" ", " /api/public/"), handle) for line, handle in _ROUTES.items()]
    return adapter("Langfuse", keyring, services, routes)
