import csv
import io
import json

import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.strategies import json_values
from tests.support import numbered_items, ok, refused

FORMATS = ["jsonl", "csv", "xlsx"]
FORMULAS = ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", " =1", "{=1+1}"]
AWKWARD = [
    *FORMULAS,
    *(
        "007",
        "true",
        "",
        " ",
        "'quoted",
        "'=1",
        '{"a":1}',
        "[1]",
        "a\0b",
        "a\r\nb\r",
        "_x000D_",
        "_x005F_x0041_",
    ),
    *(
        "<r>x</r>",
        "http://example.com",
        'a,"b"\n' * 700,
        "Où ?",
        "```",
        "#N/A",
        "\ufeffx",
        "\uffff",
    ),
    *(0, False, None, -5, 1.5, 9007199254740993, {"zebra": "_x0041_", "a": 2}, [], {}),
]
names = st.text(min_size=1, max_size=8).filter(lambda text: text.strip() and "\0" not in text)
items = st.fixed_dictionaries(
    {"id": names, "input": json_values},
    optional={
        "expectedOutput": json_values,
        "metadata": st.dictionaries(st.text(max_size=4), json_values, max_size=2),
        "tags": st.lists(names, max_size=2),
        "sourceTraceId": names,
        "status": st.just("archived"),
    },
)


def exported(api, dataset, format_, **query):
    response = api.http.get(f"datasets/{dataset}/export", params={"format": format_, **query})
    assert response.is_success, response.text
    return response.content


def contents(api, dataset):
    found = api.items(dataset) + api.items(dataset, status="archived")
    return json.dumps([{k: v for k, v in item.items() if not k.endswith("At")} for item in found])


@pytest.mark.parametrize("format_", FORMATS)
def test_an_export_imports_back_to_the_same_items(api, format_):
    @settings(max_examples=40)
    @given(st.lists(items, min_size=1, max_size=6, unique_by=lambda item: item["id"]))
    @example(
        [
            {"id": f"={n}", "input": value, "expectedOutput": value}
            for n, value in enumerate(AWKWARD)
        ]
    )
    def check(given_items):
        source, copy = api.dataset(), api.dataset()
        ok(
            api.http.post(
                f"datasets/{source}/items", content=json.dumps({"items": given_items}, indent=1)
            )
        )
        file = exported(api, source, format_)
        assert ok(api.upload(copy, file, name="file"))["errors"] == []
        assert contents(api, copy) == contents(api, source)
        assert ok(api.upload(source, file, name="file", mode="sync"))["version"] == 1

    check()


def test_no_cell_becomes_a_formula(api):
    dataset = api.dataset({"id": text, "input": text, "tags": [text]} for text in FORMULAS)
    cells = [
        cell
        for row in csv.reader(io.StringIO(exported(api, dataset, "csv").decode()))
        for cell in row
    ]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    sheet = openpyxl.load_workbook(io.BytesIO(exported(api, dataset, "xlsx"))).active
    assert [(cell.value, cell.data_type) for cell in sheet["B"][1:]] == [
        (text, "s") for text in FORMULAS
    ]


def test_a_plain_dataset_makes_a_plain_table_of_the_version_asked_for(api):
    dataset = api.dataset(
        [{"id": "a", "input": "007", "metadata": {"lang": "de"}}], name="评测 集1/x"
    )
    api.post(f"datasets/{dataset}/items", items=numbered_items(1))
    response = api.http.get(f"datasets/{dataset}/export?format=csv&version=1")
    assert list(csv.DictReader(io.StringIO(response.text))) == [
        {"id": "a", "input": "007", "expectedOutput": "", "metadata": '{"lang":"de"}', "tags": ""}
    ]
    assert response.headers["content-disposition"].endswith(
        "%E8%AF%84%E6%B5%8B_%E9%9B%861_x-v1.csv"
    )


@pytest.mark.parametrize(("format_", "lines"), [("jsonl", 0), ("csv", 1)])
def test_exports_are_whole_whether_empty_or_of_many_parts(api, format_, lines):
    assert len(exported(api, api.dataset(), format_).splitlines()) == lines
    large = api.dataset({"input": "x" * 1000} for _ in range(3000))
    assert len(exported(api, large, format_).splitlines()) == lines + 3000


def test_text_too_long_for_excel_is_refused_and_never_cut(api):
    dataset = api.dataset([{"id": "long", "input": "x" * 40_000}])
    assert '"input" of "long"' in refused(
        api.http.get(f"datasets/{dataset}/export?format=xlsx"), 413
    )
