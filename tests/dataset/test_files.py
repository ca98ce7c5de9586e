"""From the bytes of a file to items."""

import csv
import io
import json
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltrail.api.v1.dataset_pb2 import ImportOptions, Item
from evaltrail.core.errors import Invalid
from evaltrail.dataset.imports.drafts import read_drafts

CLEAN = [("Où est ma commande ?", "Elle a été expédiée"), ("Ça coûte combien, déjà ?", "Très peu")]
FRENCH = """input,expected_output
Où est ma commande ?,Elle a été expédiée
"Ça coûte combien, déjà ?",Très peu
"""


def read(content, **options):
    data = content.encode() if isinstance(content, str) else content
    with tempfile.TemporaryFile() as file:
        file.write(data)
        drafts = read_drafts(file, ImportOptions(**options))
    items = [Item.FromString(record) for batch in drafts.records.batches() for record in batch]
    return items, drafts.report


def pairs(content, **options):
    items, report = read(content, **options)
    assert not report.errors
    return [(json.loads(i.input), json.loads(i.expected_output or "null")) for i in items]


def errors(content, **options):
    items, report = read(content, **options)
    return [json.loads(i.input) for i in items], [(e.line, e.message) for e in report.errors]


def with_delimiter(delimiter):
    return "".join(f"{a}{delimiter}{b}\n" for a, b in [("input", "expected_output"), *CLEAN])


@pytest.mark.parametrize(
    "content",
    [
        FRENCH,
        FRENCH.encode("utf-8-sig"),
        FRENCH.encode("cp1252"),
        with_delimiter("\t").encode("utf-16"),
        FRENCH.replace("\n", "\r\n"),
        FRENCH.replace("\n", "\r"),
        FRENCH.rstrip(),
        with_delimiter(";"),
        with_delimiter("|"),
        "sep=;\n" + with_delimiter(";"),
        FRENCH.replace("input,expected_output", " INPUT ,Expected Output"),
        FRENCH.replace("input,expected_output", "Input,expectedOutput"),
        FRENCH.replace("t,e", "t, e").replace("?,", "?, ").replace('",', '", '),
        "Support cases, January\n\n" + FRENCH,
        "Input,\nExported on,Monday\n" + FRENCH,
        FRENCH.replace("\n", "\n,\n\n"),
        FRENCH.replace("\n", ",,\n"),
        "".join(json.dumps({"input": a, "expected_output": b}) + "\n\n" for a, b in CLEAN),
        json.dumps([{"Input": a, "expectedOutput": b} for a, b in CLEAN], indent=2).encode(
            "utf-16"
        ),
        json.dumps(
            {"name": "x", "examples": [{"input": a, "expectedOutput": b} for a, b in CLEAN]}
        ),
        '{"examples": [\n'
        + ",\n".join(json.dumps({"input": a, "expectedOutput": b}) for a, b in CLEAN)
        + "\n]}",
    ],
    ids=range(21),
)
def test_a_file_as_people_save_it_gives_the_clean_files_items(content):
    assert pairs(content) == CLEAN


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "It costs 5 €"),
        ("cp1252", "Perché è così? Qual è la città?"),
        ("cp1252", "naïve résumé"),
        ("cp932", "注文はどこですか"),
        ("cp850", "Größe ändern"),
        ("cp1251", "Где мой заказ?"),
        ("gbk", "我的订单在哪里"),
    ],
)
def test_a_short_legacy_file_is_read_right_or_refused_and_never_garbled(encoding, text):
    content = f"input,expected_output\n{text},ok\n".encode(encoding)
    assert pairs(content, encoding=encoding) == [(text, "ok")]
    try:
        outcome = pairs(content)
    except Invalid as refusal:
        outcome = refusal.reason
    assert outcome in ([(text, "ok")], "UNCLEAR_ENCODING")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
@pytest.mark.parametrize("padding", range(3))
def test_the_encoding_is_found_however_late_and_long_its_evidence_is(encoding, padding):
    plain, accented = (
        ("x" * 1000 + "y" * padding, "ok"),
        ("Où est ma commande ? Très bientôt, déjà. " * 25, "ok"),
    )
    rows = [plain] * 1100 + [accented] * 2200
    content = "input\texpected_output\n" + "".join(f"{a}\t{b}\n" for a, b in rows)
    assert pairs(content.encode(encoding)) == rows


def test_a_file_of_characters_that_straddle_every_block_is_utf8():
    for padding in range(3):
        rows = [("x" * padding + "注" * 300_000, None)] * 3
        assert pairs("input\n" + "".join(f"{text}\n" for text, _ in rows)) == rows


def test_a_markdown_table_is_read_without_its_rule_and_padding():
    assert pairs("| input | expected_output |\n|---|:---:|\n| a     | b |\n") == [("a", "b")]


def test_where_quoting_is_rare_a_sentence_may_start_with_a_quote():
    assert pairs('input\n"Quoted" start\n') == [('"Quoted" start', None)]
    assert pairs('input\texpected_output\n"Quoted" start\tb\n') == [('"Quoted" start', "b")]


def test_tags_are_read_as_pandas_writes_a_list():
    ((item,), _) = read("input,tags\na,\"['x', 'y, z']\"\n")
    assert item.tags.values == ["x", "y, z"]


def test_the_report_says_how_the_file_was_read():
    _, report = read("A title\ninput;expected_output\nhi;hello\n")
    assert (report.format, report.delimiter, report.header_line) == ("csv", ";", 2)


def test_a_byte_order_mark_is_no_part_of_a_quoted_name():
    content = b"\xef\xbb\xbf" + '"input",expected_output\n你好,hi\n'.encode()
    for options in ({}, {"encoding": "utf-8"}):
        assert list(read(content, **options)[1].columns) == ["input", "expected_output"]
        assert pairs(content, **options) == [("你好", "hi")]


def test_cells_are_text_unless_they_hold_an_object_or_array():
    items, _ = read('input\n08123\ntrue\n1.0\n"{""b"": 1.10, ""a"": 2}"\n[draft] hello\n+AGE-\n')
    expected = ['"08123"', '"true"', '"1.0"', '{"b": 1.10, "a": 2}', '"[draft] hello"', '"+AGE-"']
    assert [item.input for item in items] == expected


def test_a_single_column_keeps_its_sentences_whole():
    sentences = ["It's late; where is it?", "One, two | three\tfour", "a;b"]
    assert pairs("\n".join(["input", *sentences])) == [(each, None) for each in sentences]


def test_bad_metadata_fails_its_row_alone():
    inputs, ((line, message),) = errors("input,metadata\na,{}\nb,{oops\nc,{}\n")
    assert (inputs, line) == (["a", "c"], 3)
    assert '"metadata" is not valid JSON' in message


def test_a_cell_too_many_fails_its_row():
    inputs, ((line, message),) = errors("input,expected_output\na,b,c\nd,e\n")
    assert (inputs, line) == (["d"], 2)
    assert "3 cells for 2 columns" in message


@pytest.mark.parametrize("later", ["c,d\n", 'c,"d"\n'])
def test_a_quote_never_closed_swallows_no_row(later):
    inputs, ((line, message),) = errors(f'input,expected_output\n"a,b\n{later}')
    assert (inputs, line) == (["c"], 2)
    assert "quote" in message


def test_lines_are_counted_through_cells_that_span_several():
    assert errors('input,expected_output\n"a\nb",c\n\n,d\n')[1][0][0] == 5


def test_json_rows_fail_by_line():
    inputs, found = errors(
        '{"input": oops}\n{"input":"a"}\n[1]\n{"x":1}\n{"input":"b"}', file_name="a.jsonl"
    )
    assert (inputs, [line for line, _ in found]) == (["a", "b"], [1, 3, 4])
    assert errors('[\n{"input":"a"},\n7,\n{"x":1}\n]')[1][1][0] == 4


def test_a_repeated_id_fails_the_later_row():
    assert errors("id,input\n1,a\n1,b\n") == (["a"], [(3, 'the id "1" is already on line 2')])


def test_columns_go_where_the_mapping_and_their_names_say():
    content = 'Question,context,answer,lang,Tags,metadata,junk,n\nq,c,a,de,"x, y","{""k"":1}",z,7\n'
    mapping = {
        "question": "input",
        "context": "input",
        "answer": "expected_output",
        "junk": "skip",
        "n": "id",
    }
    ((item,), _) = read(content, mapping=mapping)
    assert (item.id, item.expected_output, item.tags.values) == ("7", '"a"', ["x", "y"])
    assert (item.input, item.metadata) == ('{"Question":"q","context":"c"}', '{"k":1,"lang":"de"}')


def test_a_json_row_that_lacks_one_of_several_input_columns_is_still_an_object():
    content = '{"a":1}\n{"a":2,"b":3}\n'
    assert [i for i, _ in pairs(content, mapping={"a": "input", "b": "input"})] == [
        {"a": 1},
        {"a": 2, "b": 3},
    ]


def test_without_a_header_columns_are_numbered():
    mapping = {"1": "input", "2": "expectedOutput"}
    content = "One, two?\t2,125\nThree, four?\t7\n"
    assert pairs(content, header=False, mapping=mapping) == [
        ("One, two?", "2,125"),
        ("Three, four?", "7"),
    ]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("text;category\na;b\n", {}, 'no "input" column.*"text", "category"'),
        ("text,category\na,b\nc,input\nd,e\n", {}, 'no "input" column.*"text", "category"'),
        ('{"q":1}\n{"r":2}\n', {}, 'no "input" column.*"q", "r"'),
        ("input\na\n", {"mapping": {"typo": "tags"}}, 'mapping names "typo"'),
        ("input\na\n", {"mapping": {"input": "answer"}}, "choose from input, expectedOutput"),
        ("input,x,x\na,b,c\n", {}, '2 columns are named "x"'),
        ("", {}, "empty"),
        ("input\n", {}, "no rows"),
        ("input,id\n,1\n", {}, 'no row could be imported: line 2: "input" is empty'),
        ('[\n{"input":1},\n{"input":}\n]', {}, "line 3: the file is not valid JSON"),
        ('{"a":[{"input":1}],"b":[{"input":2}]}', {}, "several arrays"),
        (b"\x89PNG\r\n\x1a\n" + bytes(500), {}, "does not look like text"),
        (b"input\n\xff\n", {"encoding": "utf-8"}, "not utf-8 text"),
        (FRENCH.encode() + b"it\x92s,x\n", {}, "line 4 is not utf-8"),
        ('{"input":{"0":"a","1":"b"},"tags":{"0":"x","1":"y"}}', {}, 'orient="records"'),
        (
            '{"input":NaN}\n{"input":"\\ud83d"}\n',
            {"file_name": "a.jsonl"},
            "line 1.*cannot hold NaN",
        ),
        ("input\na\n", {"encoding": "zlib"}, "not a known text encoding"),
    ],
)
def test_a_file_that_cannot_be_read_gets_a_message_with_the_cause(content, options, message):
    with pytest.raises(Invalid, match=message):
        read(content, **options)


cells = st.text(min_size=1).filter(lambda text: text.strip() and text[0] not in "{[")


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_any_text_that_a_csv_writer_wrote_is_read_back(rows, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("input", "expected_output"), *rows])
    assert pairs(file.getvalue(), encoding="utf-8") == rows


@given(
    st.binary(max_size=60), st.sampled_from([b"", b"input,id,tags,metadata\n", b'{"input":', b"["])
)
def test_any_bytes_are_read_or_refused_and_never_crash(data, start):
    try:
        items, _ = read(start + data)
    except Invalid:
        return
    assert items
