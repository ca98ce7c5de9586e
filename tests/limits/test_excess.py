"""What is past a limit, through every way in, on services whose memory is capped."""

import gzip
import io
import zipfile

import grpc
import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter

from evaltrail.api.v1.experiment_pb2 import WriteRowsRequest
from evaltrail.core.limits import MEGABYTE

OTLP = ["/v1/traces", "/langfuse/api/public/otel/v1/traces", "/braintrust/otel/v1/traces"]
ADAPTERS = ["/langfuse/api/public/ingestion", "/braintrust/logs3"]
WRITE_ROWS = "/evaltrail.api.v1.ExperimentService/WriteRows"
EMPTY_ROW = WriteRowsRequest(rows=[{}]).SerializeToString()


def packed(start, repeated, megabytes, end=b""):
    """A file in gzip, most of which is one text over and over."""
    block = gzip.compress(repeated * (MEGABYTE // len(repeated)))
    return gzip.compress(start) + block * megabytes + gzip.compress(end)


def many(start, element, count, end):
    return start + (element + b",") * (count - 1) + element + end


def post(stack, path, body, **headers):
    headers = {"content-type": "application/json"} | {
        name.replace("_", "-"): value for name, value in headers.items()
    }
    response = stack.api.http.post(stack.url + path, content=body, headers=headers)
    return f"{response.status_code} {response.text}"


@pytest.fixture(scope="module")
def expanding():
    return gzip.compress(b" " * 100 * MEGABYTE, 1)


@pytest.mark.parametrize("path", ["/api/v1/datasets", *OTLP[:2], ADAPTERS[1]])
def test_a_body_with_no_length_or_that_expands_is_cut_off(capped, path, expanding):
    answer = post(capped, path, (b" " * MEGABYTE for _ in range(66)))
    assert (answer[:3], "limit of 64 MB" in answer) == ("413", True)
    answer = post(capped, path, expanding, content_encoding="gzip")
    assert (answer[:3], "once decompressed" in answer) == ("413", True)


@pytest.mark.parametrize(
    ("path", "parts", "status", "message"),
    [
        (
            "/api/v1/datasets/d/items",
            (b'{"items":[{"tags":[', b'"ab"', 13e6, b"]}]}"),
            413,
            "5,000,000",
        ),
        ("/api/v1/datasets/d/items:archive", (b'{"ids":[', b'"ab"', 13e6, b"]}"), 413, "5,000,000"),
        ("/langfuse/api/public/scores", (b"[", b"1", 3e7, b"]"), 400, "Expected `object"),
        ("/langfuse/api/public/scores", (b"[", b"{}", 1e6, b"]"), 413, "250,000"),
        ("/braintrust/logs3", (b'{"rows":[', b"1", 3e7, b"]}"), 400, "Expected `object"),
        ("/braintrust/logs3", (b'{"rows":[{"input":[', b"[]", 2e7, b"]}]}"), 400, "limit of 8 MB"),
        (
            "/v1/traces",
            (b'{"resourceSpans":[{"scopeSpans":[{"spans":[', b"{}", 1e6, b"]}]}]}"),
            413,
            "250,000",
        ),
        ("/v1/traces", (b'{"resourceSpans":[{"resource":[', b"[]", 2e7, b"]}]}"), 413, "32 MB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_millions_of_tiny_values_are_refused(capped, path, parts, status, message):
    start, element, count, end = parts
    answer = post(capped, path, many(start, element, int(count), end))
    assert (int(answer[:3]), message in answer) == (status, True), answer


def test_commas_in_a_users_own_json_are_no_entries(capped):
    numbers = many(b"[", b"0", 3_000_000, b"]")
    body = b'{"rows":[{"input":%b},{"input":%b}]}' % (numbers, numbers)
    assert post(capped, f"/api/v1/experiments/{capped.api.experiment()}/rows", body)[:3] == "200"


@pytest.mark.parametrize("path", ["/api/v1/datasets", *OTLP, *ADAPTERS])
def test_deep_nesting_is_refused(capped, path):
    answer = post(capped, path, b'{"metadata":' + b"[" * 1_000_000)
    assert (answer[:3], "nested deeper" in answer) == ("400", True)


@pytest.mark.parametrize(
    ("count", "compression", "message"),
    [
        (50_000_000, None, "larger than max"),
        (50_000_000, grpc.Compression.Gzip, "larger than max"),
        (35_000_000, None, "more objects than the limit of 2,000,000"),
    ],
)
def test_grpc_refuses_what_is_too_large_or_too_many(capped, count, compression, message):
    with (
        grpc.insecure_channel(capped.state.grpc["experiment"], compression=compression) as channel,
        pytest.raises(grpc.RpcError) as raised,
    ):
        channel.unary_unary(WRITE_ROWS)(
            EMPTY_ROW * count, metadata=[("x-api-key", capped.admin_key)]
        )
    assert raised.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert message in raised.value.details()


def parquet_of_one_value(rows, size):
    column = pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(0, rows), ["x" * size])
    file = io.BytesIO()
    options = {"store_schema": False, "write_statistics": False, "compression": "zstd"}
    pyarrow.parquet.write_table(pyarrow.table({"input": column}), file, **options)
    return file.getvalue()


def parquet_of_one_list(count, size):
    values = pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(0, count), ["x" * size])
    column, file = pyarrow.ListArray.from_arrays([0, count], values), io.BytesIO()
    options = {"store_schema": False, "write_statistics": False, "compression": "zstd"}
    pyarrow.parquet.write_table(pyarrow.table({"input": column}), file, **options)
    return file.getvalue()


def object_of_names(count):
    return gzip.compress(b"{%b}" % b",".join(b'"%x":0' % n for n in range(count)), 1)


def workbook_with(part, before, element, count):
    plain, swollen = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(plain) as workbook:
        workbook.add_worksheet().write_column(0, 0, ["input", "x"])
    with (
        zipfile.ZipFile(plain) as source,
        zipfile.ZipFile(swollen, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target,
    ):
        for name in source.namelist():
            added = element * count if part in name else b""
            target.writestr(name, source.read(name).replace(before, added + before))
    return swollen.getvalue()


FILES = {
    "expands.csv": (lambda: packed(b"input\n", b"a", 257), "once decompressed"),
    "commas.csv": (lambda: packed(b"input\n", b",", 250), "line 2: the row is over 32 MB"),
    "rows.csv": (lambda: packed(b"input\n", b"a\n", 20), "more rows than the limit"),
    "fenced.jsonl": (lambda: packed(b"```\n", b"{}\n", 100), "more rows than the limit"),
    "rows.json": (lambda: packed(b"[", b"{},", 100, b"{}]"), "more rows than the limit"),
    "deep.json": (lambda: packed(b"", b"[", 10), "nested deeper"),
    "rows.parquet": (lambda: parquet_of_one_value(5_000_001, 1), "more rows than the limit"),
    "value.parquet": (lambda: parquet_of_one_value(1000, 60 * MEGABYTE), "limit of 2048 MB"),
    "list.parquet": (lambda: parquet_of_one_list(10_000, 900_000), "limit of 768 MB"),
    "names.json": (lambda: object_of_names(8_000_000), "more columns than the limit"),
    "row.xlsx": (
        lambda: workbook_with("sheet1", b"</sheetData>", b"<c/>", 3 * 10**6),
        "XML elements",
    ),
    "texts.xlsx": (
        lambda: workbook_with("Strings", b"</sst>", b"<si/>", 11 * 10**6),
        "XML elements",
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_small_file_that_stands_for_too_much_is_refused(capped, name):
    make, message = FILES[name]
    response = capped.api.upload(capped.api.dataset(), make(), name)
    assert (response.status_code in (400, 413), message in response.text) == (True, True), (
        response.text
    )
