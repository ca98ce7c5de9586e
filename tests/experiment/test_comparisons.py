import pytest

from evaltrail.core.limits import MEGABYTE
from tests.support import refused


def scored(**scores_by_input):
    return [
        {"input": input_, "scores": {"s": value, "flat": 1}}
        for input_, value in scores_by_input.items()
    ]


def inputs(api, ids, **query):
    return "".join(
        case["input"]
        for case in api.all(
            "experiment-comparisons", "rows", experimentIds=",".join(ids), limit=1, **query
        )
    )


def test_cases_are_matched_by_input_with_a_summary_against_the_first(api):
    base, new = (
        api.experiment(scored(a=1, b=0, c=1)),
        api.experiment(scored(d=1, b=1, a=0) + scored(b=0)),
    )
    page = api.get("experiment-comparisons", experimentIds=f"{base},{new}", page=2, limit=1)

    assert ([each["id"] for each in page["experiments"]], page["total"]) == ([base, new], 4)
    assert page["summaries"] == [api.summary(base), api.summary(new)]
    (case,) = page["rows"]
    assert case["input"] == "b"
    assert {id_: [row["scores"]["s"] for row in rows] for id_, rows in case["results"].items()} == {
        base: [0],
        new: [1, 0],
    }
    assert (
        api.get("experiment-comparisons", experimentIds=f"{base},{new}")["rows"][2]["results"][new]
        == []
    )
    assert inputs(api, [base, new]) == "abcd"
    assert api.get("experiment-comparisons", experimentIds=f"{base},{new}", page=9)["rows"] == []


@pytest.mark.parametrize(
    ("query", "lower", "found"),
    [
        ({"filter": "regressed"}, [], "a"),
        ({"filter": "regressed"}, ["s"], "b"),
        ({"filter": "improved"}, [], "b"),
        ({"filter": "changed"}, [], "ab"),
        ({"filter": "changed", "score": "flat"}, [], ""),
    ],
)
def test_a_filter_keeps_the_cases_that_moved(api, query, lower, found):
    ids = [
        api.experiment(scored(a=1, b=0, c=1, e=1)),
        api.experiment(scored(a=0, b=1, c=1, d=0), lowerIsBetter=lower),
    ]
    assert inputs(api, ids, **query) == found


def test_two_to_five_different_experiments_are_compared(api):
    ids = [api.experiment() for _ in range(6)]
    assert api.get("experiment-comparisons", experimentIds=ids[:5])["total"] == 0
    for wrong in (ids[:1], ids, ids[:1] * 2):
        assert "2 to 5" in refused(
            api.http.get("experiment-comparisons", params={"experimentIds": wrong}), 400
        )


def test_a_page_of_large_cases_is_shortened_or_refused_and_never_silently_cut(api):
    ids = [api.experiment({"input": n, "output": "x" * 6 * MEGABYTE} for n in "abc") for _ in "12"]
    assert len(api.get("experiment-comparisons", experimentIds=ids)["rows"]) == 2
    refused(api.http.get("experiment-comparisons", params={"experimentIds": ids, "page": 1}), 413)


def test_a_breakdown_finds_the_group_that_regressed(api):
    def rows(german):
        return [
            {
                "input": f"{lang}{n}",
                "scores": {"s": german if lang == "de" else 1},
                **({"metadata": {"lang": lang}, "tags": [lang, "all"]} if lang else {}),
            }
            for lang, count in (("en", 30), ("de", 10), ("", 2))
            for n in range(count)
        ]

    api.experiment({"input": row["input"], "scores": row["scores"]} for row in rows(1))
    route = f"experiments/{api.experiment(rows(0))}/breakdown"
    groups = api.get(route, by="metadata.lang")["groups"]
    assert [
        (g["value"], g["rowCount"], g["scores"][0]["baseAverage"], g["scores"][0]["verdict"])
        for g in groups
    ] == [
        ("en", 30, 1, "inconclusive"),
        ("de", 10, 1, "regressed"),
        (None, 2, 1, "inconclusive"),
    ]
    largest = api.get(route, by="tag")["groups"][0]
    assert (largest["value"], largest["scores"][0]["average"]) == ("all", 0.75)
    refused(api.http.get(route), 400)


def test_flips_are_the_cases_whose_repetitions_disagree_widest_first(api):
    experiment = api.experiment(scored(a=0.5, b=1, c=1) + scored(a=0.6, b=1, c=0))
    cases = api.all(f"experiments/{experiment}/flips", "cases", limit=1)
    assert [(case["input"], len(case["results"][experiment])) for case in cases] == [
        ("c", 2),
        ("a", 2),
    ]
    assert api.get(f"experiments/{experiment}/flips", score="flat")["total"] == 0


def test_paging_skips_nothing_when_a_review_takes_an_earlier_case_off_the_list(api):
    new_rows = [row | {"id": row["input"]} for row in scored(a=0, b=0, c=0)]
    ids = [api.experiment(scored(a=1, b=1, c=1)), api.experiment(new_rows)]
    page = api.get("experiment-comparisons", experimentIds=ids, filter="regressed", limit=1)
    api.post(f"experiments/{ids[1]}/feedback", feedback=[{"id": "a", "scores": {"s": 1}}])
    assert inputs(api, ids, filter="regressed", cursor=page["nextCursor"]) == "bc"


def test_two_experiments_of_20000_rows_give_a_first_page_with_whole_summaries(api):
    ids = [
        api.experiment({"input": n, "scores": {"s": n % step > 0}} for n in range(20_000))
        for step in (2, 4)
    ]
    page = api.get("experiment-comparisons", experimentIds=ids, limit=50)
    (score,) = page["summaries"][1]["scores"]
    assert ([case["input"] for case in page["rows"]], page["total"]) == (list(range(50)), 20_000)
    assert (score["pairs"], score["improvements"], score["verdict"]) == (20_000, 5000, "improved")
