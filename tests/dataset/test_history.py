import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import nats
import pytest

from evaltrail.dataset.history.differences import TOUCHED_MAX
from tests.support import numbered_items, ok, refused


def test_a_diff_counts_and_lists_the_changes_either_way(api):
    dataset = api.dataset()
    ok(api.upload(dataset, "id,input\nA,a\nB,b\n"))
    ok(api.upload(dataset, "id,input\nA,edited\nC,c\n", mode="sync", message="a note"))
    route = f"datasets/{dataset}/diff"

    diff = api.get(route)
    assert [diff[name] for name in ("from", "to", "added", "changed", "removed")] == [1, 2, 1, 1, 1]
    changed, removed, added = diff["changes"]
    assert (changed["before"]["input"], changed["after"]["input"]) == ("a", "edited")
    assert (removed["id"], removed["after"], added["id"], added["before"]) == ("B", None, "C", None)
    backwards = api.all(route, "changes", limit=1, **{"from": 2, "to": 1})
    assert [change["type"] for change in backwards] == ["changed", "added", "removed"]
    assert api.get(f"datasets/{dataset}/versions")["versions"][0]["message"] == "a note"


def test_a_diff_is_the_same_whether_few_items_were_touched_or_many(api):
    dataset = api.dataset(numbered_items(3))
    route, many = f"datasets/{dataset}", [f"more{n}" for n in range(TOUCHED_MAX)]
    api.post(f"{route}/items:delete", ids=["i0"])
    api.post(f"{route}:restore", version=1)
    api.post(f"{route}/items", items=[{"id": "i1", "input": "edited"}, {"id": "new", "input": 1}])
    api.post(f"{route}/items:archive", ids=["i2"])
    api.post(f"{route}/items", items=[{"id": id_, "input": 1} for id_ in many])
    api.post(f"{route}/items:delete", ids=many)

    wanted = [("i0", "added"), ("i1", "changed"), ("i2", "removed"), ("new", "added")]
    for to in (5, 7):
        changes = api.all(f"{route}/diff", "changes", limit=3, to=to, **{"from": 2})
        assert [(change["id"], change["type"]) for change in changes] == wanted


def test_a_label_names_a_version_and_a_run_stays_on_it(api, model):
    dataset = api.dataset(numbered_items(1))
    label = f"datasets/{dataset}/labels/prod"
    assert ok(api.http.put(label, json={"version": 1})) == {"label": "prod", "version": 1}
    run = api.start(dataset, model, datasetVersion="prod")
    api.post(f"datasets/{dataset}/items", items=[{"id": "i0", "input": "edited"}])
    ok(api.http.put(label))

    assert (api.ended(run)["datasetVersion"], model.prompts) == (1, ["q0"])
    assert api.items(dataset, version="prod")[0]["input"] == "edited"
    assert [v["labels"] for v in api.get(f"datasets/{dataset}/versions")["versions"]] == [
        ["prod"],
        [],
    ]
    ok(api.http.delete(label))
    assert '"prod" is not' in refused(api.http.get(f"datasets/{dataset}/items?version=prod"), 404)


@pytest.mark.parametrize("label", ["7", "2027-01-04T09:00:00Z"])
def test_a_label_cannot_read_as_another_kind_of_version(api, label):
    assert "label cannot" in refused(api.http.put(f"datasets/{api.dataset()}/labels/{label}"), 400)


def test_an_items_history_tells_who_did_what(api):
    dataset = api.dataset([{"id": "a/b", "input": "first"}])
    route = f"datasets/{dataset}"
    api.post(f"{route}/items", items=[{"input": "another item"}])
    api.post(f"{route}/items", items=[{"id": "a/b", "input": "second"}], message="typo")
    for verb in ("archive", "unarchive", "delete"):
        api.post(f"{route}/items:{verb}", ids=["a/b"])
    api.post(f"{route}:restore", version=1)

    history = api.all(f"{route}/history", "history", itemId="a/b", limit=2)
    assert [
        (each["version"], each["type"], (each["item"] or {}).get("input")) for each in history
    ] == [
        (7, "added", "first"),
        (6, "removed", None),
        (5, "unarchived", "second"),
        (4, "archived", "second"),
        (3, "changed", "second"),
        (1, "added", "first"),
    ]
    assert (history[4]["message"], history[4]["actor"]["name"]) == ("typo", "tester")


def test_storage_grows_with_what_changed(api, stack):
    async def stored_bytes():
        async with await nats.connect(stack.service_environment["EVALTRAIL_NATS_URL"]) as client:
            names = ("evaltrail-dataset-content", "evaltrail-dataset-journal")
            return sum([(await client.jetstream().stream_info(name)).state.bytes for name in names])

    dataset = api.dataset({"id": n, "input": "x" * 1000} for n in range(1000))
    before = asyncio.run(stored_bytes())
    for n in range(10):
        api.post(f"datasets/{dataset}/items", items=[{"id": n, "input": "edited"}])
        api.post(f"datasets/{dataset}:restore", version=1)
    assert asyncio.run(stored_bytes()) - before < 20_000


class Model:
    """A list of versions, each a dict from id to (input, status), in order."""

    def __init__(self, api, rng):
        self.api, self.rng = api, rng
        self.dataset, self.versions = api.dataset(), [{}]
        self.route = f"datasets/{self.dataset}"

    def step(self):
        items = dict(self.versions[-1])
        action = self.rng.choice(
            [self.write, self.write, self.set_status, self.import_, self.restore]
        )
        version = action(items)["version"]
        if items != self.versions[-1]:
            self.versions.append(items)
        assert version == len(self.versions) - 1

    def _edits(self):
        return {
            id_: self.rng.choice("xyz")
            for id_ in self.rng.sample("abcdefgh", self.rng.randint(1, 4))
        }

    def write(self, items):
        edits = self._edits()
        items |= {id_: (text, items.get(id_, ("", "active"))[1]) for id_, text in edits.items()}
        return self.api.post(
            f"{self.route}/items", items=[{"id": i, "input": t} for i, t in edits.items()]
        )

    def set_status(self, items):
        ids = self.rng.sample(list(items), min(len(items), 2))
        verb = self.rng.choice(["archive", "unarchive", "delete"])
        for id_ in ids:
            items[id_] = (items[id_][0], "archived" if verb == "archive" else "active")
            if verb == "delete":
                del items[id_]
        return self.api.post(f"{self.route}/items:{verb}", ids=ids)

    def import_(self, items):
        edits = self._edits()
        items |= {id_: (text, "archived") for id_, (text, _) in items.items()}
        items |= {id_: (text, "active") for id_, text in edits.items()}
        content = "id,input\n" + "".join(f"{id_},{text}\n" for id_, text in edits.items())
        return ok(self.api.upload(self.dataset, content, mode="sync"))

    def restore(self, items):
        version = self.rng.randrange(len(self.versions))
        items.clear()
        items |= self.versions[version]
        return self.api.post(f"{self.route}:restore", version=version)

    def having(self, version, status="active"):
        return {id_: text for id_, (text, has) in self.versions[version].items() if has == status}

    def changes(self, before, after):
        old, new = self.having(before), self.having(after)
        return {
            "added": new.keys() - old.keys(),
            "changed": {id_ for id_ in old.keys() & new.keys() if old[id_] != new[id_]},
            "removed": old.keys() - new.keys(),
        }

    def check(self):
        listed = {
            each["version"]: each for each in self.api.all(f"{self.route}/versions", "versions")
        }
        for version in range(1, len(self.versions)):
            for status in ("active", "archived"):
                found = self.api.items(self.dataset, version=version, status=status)
                assert [(i["id"], i["input"]) for i in found] == list(
                    self.having(version, status).items()
                )
            counts = {type_: len(ids) for type_, ids in self.changes(version - 1, version).items()}
            assert (
                listed[version] | counts | {"itemCount": len(self.having(version))}
                == listed[version]
            )

            other = self.rng.randrange(len(self.versions))
            diff = self.api.get(f"{self.route}/diff", **{"from": other, "to": version})
            for type_, ids in self.changes(other, version).items():
                assert sorted(c["id"] for c in diff["changes"] if c["type"] == type_) == sorted(ids)
                assert diff[type_] == len(ids)


def test_random_edits_agree_with_a_simple_model_before_and_after_a_rebuild(own_stack):
    models = [Model(own_stack.api, random.Random(seed)) for seed in range(6)]
    for model in models:
        for _ in range(50):
            model.step()
        model.check()
    assert own_stack.command("rebuild").returncode == 0
    for model in models:
        model.check()


def test_edits_at_one_moment_make_two_versions_and_each_finds_its_own_run(api, model):
    dataset = api.dataset(name="team/golden")

    def edit(text):
        item = {"id": "a", "input": text, "expectedOutput": "x"}
        return api.post(f"datasets/{dataset}/items", items=[item])["version"]

    with ThreadPoolExecutor(2) as pool:
        texts = dict(zip(pool.map(edit, "pq"), "pq", strict=True))
    assert sorted(texts) == [1, 2]
    runs = {n: api.ended(api.start(dataset, model, datasetVersion=n))["id"] for n in texts}

    for version, run in runs.items():
        page = api.get("experiments", datasetId=dataset, datasetVersion=version)
        assert ([each["id"] for each in page["experiments"]], page["total"]) == ([run], 1)
        assert api.rows(run)[0]["input"] == texts[version]
    assert len(api.get("runs", datasetId=dataset)["runs"]) == 2
    assert "datasetId" in refused(api.http.get("experiments?datasetVersion=1"), 400)
