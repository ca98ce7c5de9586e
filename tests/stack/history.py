"""A history that uses every kind of event, and every read of it."""

import json

from tests.scheduler.support import fire, save
from tests.support import numbered_items, ok
from tests.trace.support import exchange, send


def _erase_some(api):
    for is_whole in (False, True):
        dataset = api.dataset(numbered_items(3))
        experiment = api.experiment([{"id": n, "input": n, "scores": {"s": 1}} for n in "ab"])
        api.post(f"experiments/{experiment}/feedback", feedback=[{"id": "a", "comment": "why"}])
        api.post(f"datasets/{dataset}/items:erase", ids=["i0"])
        api.post(f"experiments/{experiment}/rows:erase", ids=["a"])
        if is_whole:
            api.post(f"datasets/{dataset}:erase")
            api.post(f"experiments/{experiment}:erase")


def make_history(api, model):
    dataset = api.dataset(numbered_items(30), description="words", metadata={"k": [1.10]})
    api.post(f"datasets/{dataset}/items", items=[{"id": "i1", "tags": ["t"]}], message="tagged")
    ok(api.upload(dataset, "input,expected_output\nq1,no\nq2,Q2\nnew,NEW\n", mode="sync"))
    base = api.ended(api.start(dataset, model, datasetVersion=1))
    api.ended(
        api.start(dataset, model, prompt={"template": "{{input}}"}, baseExperimentId=base["id"])
    )
    _make_judged_run(api, dataset, model)
    _make_schedules(api, model)
    traced = exchange("q", "a")
    ok(send(api, traced))
    api.post(f"traces/{traced['traceId']}/feedback", scores={"stars": 4}, comment="why")
    route = f"datasets/{dataset}"
    for verb, id_ in (("unarchive", "i5"), ("archive", "i2"), ("delete", "i1")):
        api.post(f"{route}/items:{verb}", ids=[id_])
    api.post(f"{route}:restore", version=2)
    api.patch(route, name="renamed", inputSchema={"type": "string"})
    for verb, label in (("PUT", "kept"), ("PUT", "gone"), ("DELETE", "gone")):
        ok(api.http.request(verb, f"{route}/labels/{label}"))
    for each in (dataset, api.dataset()):
        ok(api.http.delete(f"datasets/{each}"))
    api.post(f"{route}:undelete")
    ok(api.http.delete(f"connections/{base['connectionId']}"))
    experiment = api.experiment(
        [{"id": n, "input": f"q{n}", "scores": {"exact_match": n / 7, "b": 1}} for n in range(7)],
        repoInfo={"branch": "main"},
    )
    api.post(f"experiments/{experiment}/rows", rows=[{"id": 2, "error": "x"}, {"input": "\0"}])
    route = f"experiments/{experiment}"
    api.post(
        f"{route}/feedback", feedback=[{"id": 3, "scores": {"b": 0, "c": 1}, "comment": "why"}]
    )
    api.post(
        f"{route}/rows",
        rows=[{"id": 3, "scoreDetails": {"b": {"error": "x"}, "d": {"reason": "y"}}}],
    )
    api.patch(route, name="renamed", tags=["t"])
    api.post(f"{route}:gate", baseExperimentId=base["id"])
    for each in (experiment, api.experiment()):
        ok(api.http.delete(f"experiments/{each}"))
    api.post(f"{route}:undelete")
    project = api.post("projects", name="other")["id"]
    api.patch(f"projects/{project}", name="renamed")
    ok(api.http.delete(f"keys/{api.post('keys', name='gone', role='viewer')['id']}"))
    _erase_some(api)


def _make_judged_run(api, dataset, model):
    prompts = [api.post("prompts", name="p", template="{{input}}", labels=["a"]) for _ in "123"]
    api.patch(f"prompts/{prompts[0]['id']}", labels=["a", "b"])
    ok(api.http.delete(f"prompts/{prompts[2]['id']}"))
    judge, gone = (api.post("evaluators", **api.judge(model, name=name)) for name in ("j", "gone"))
    api.patch(f"evaluators/{judge['id']}", prompt='{"score": 0.5} {{output}}')
    ok(api.http.delete(f"evaluators/{gone['id']}"))
    api.patch(f"connections/{judge['connectionId']}", prices={"fake": {"input": 100}})
    fields = {"connectionId": judge["connectionId"], "prompt": {"name": "p"}, "datasetVersion": 1}
    run = api.run(dataset, model, evaluatorIds=[judge["id"]], maxCost=0.1, **fields)["id"]
    api.ended(api.post(f"runs/{run}:retry", maxCost=0.3)["id"])
    api.ended(api.post(f"runs/{run}:rescore", evaluators=[{"type": "contains"}])["id"])
    api.run(dataset, model, reuseOutputs=True, **fields)


def _make_schedules(api, model):
    kept, ended, gone = (save(api, model, items=2, every={"days": 1}) for _ in "123")
    fire(api, kept)
    api.patch(
        f"schedules/{kept['id']}", webhookUrl=model.url, at={"times": ["09:00"]}, enabled=False
    )
    ok(api.http.delete(f"connections/{kept['run']['connectionId']}"))
    fire(api, kept)
    ok(api.http.delete(f"datasets/{ended['run']['datasetId']}"))
    ok(api.http.delete(f"schedules/{gone['id']}"))


def every_read(api):
    """The exact text of each answer, by path."""
    paths = [
        "projects",
        "keys",
        "datasets",
        "experiments",
        "runs",
        "connections",
        "prompts?name=p",
        "evaluators",
        "schedules",
        "traces",
        "trace-scores",
        "audit?limit=999",
    ]
    paths += [f"schedules/{each['id']}/firings" for each in api.get("schedules")["schedules"]]
    for dataset in api.get("datasets")["datasets"]:
        route = f"datasets/{dataset['id']}"
        paths += [route, f"{route}/versions", f"{route}/items?status=archived"]
        paths += [
            f"{route}/diff?from=1",
            f"{route}/history?itemId=i1",
            f"{route}/export?format=csv",
        ]
        paths += [f"{route}/items?version={n}" for n in range(dataset["version"] + 1)]
    for experiment in api.get("experiments")["experiments"]:
        paths += [
            f"experiments/{experiment['id']}{part}" for part in ("", "/rows", "/summary", "/export")
        ]
    responses = {path: api.http.get(path) for path in paths}
    assert all(response.is_success for response in responses.values())
    texts = {path: response.text for path, response in responses.items()}
    # Each reading adds its own exports to the trail.
    trail = responses["audit?limit=999"].json()
    trail["events"] = [each for each in trail["events"] if not each["type"].endswith("Exported")]
    return texts | {"audit?limit=999": json.dumps(trail)}
