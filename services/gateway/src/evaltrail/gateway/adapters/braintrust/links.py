"""From the links that the SDK prints to our pages."""

import re
from urllib.parse import quote, urlencode

from starlette.responses import RedirectResponse, Response

from evaltrail.api.v1.experiment_pb2 import ListExperimentsRequest
from evaltrail.core.errors import NotFound
from evaltrail.gateway.adapters.backend import Backend
from evaltrail.gateway.adapters.braintrust.objects import project_id_of


async def _page(backend: Backend, path: str) -> str:
    if path == "object":
        kind, id_ = backend.query("object_type"), backend.query("object_id")
        if kind == "experiment":
            return f"/experiments/{quote(id_, safe='')}"
        return f"/traces?{urlencode({'project': id_})}"
    # A name may hold a slash.
    project, kind, name = re.split(r"/(experiments|datasets|logs)(?:/|$)|$", path, maxsplit=1)
    project_id = await project_id_of(backend, project.removeprefix("p/"))
    if kind == "experiments":
        query = ListExperimentsRequest(project_id=project_id, name=name, limit=1)
        found = (await backend(backend.to.experiments.ListExperiments, query)).experiments
        if not (name and found):
            raise NotFound.of("experiment", name)
        return f"/experiments/{found[0].id}"
    if kind == "datasets":
        return f"/datasets/{(await backend.dataset_named(name, project_id)).id}"
    return f"/{'traces' if kind else 'datasets'}?project={project_id}"


async def follow(backend: Backend) -> Response:
    return RedirectResponse(await _page(backend, backend.request.path_params["path"]))
