import json

from hypothesis import given
from hypothesis import strategies as st

from evaltrail.gateway.web import values

sentences = st.lists(st.sampled_from(["a", "cat", "dog", " ", ".", "\n", "é"])).map("".join)


@given(sentences, sentences)
def test_a_diff_holds_both_texts_whole(old, new):
    pieces = list(values.diff(old, new))
    assert "".join(text for kind, text in pieces if kind != "ins") == old
    assert "".join(text for kind, text in pieces if kind != "del") == new


def test_a_chat_is_its_messages_and_other_json_is_not_a_chat():
    chat = json.dumps({"messages": [{"role": "user", "content": "Hi"}], "tools": []})
    assert [(each.role, each.text) for each in values.chat_in(chat)] == [
        ("user", "Hi"),
        ("with", ""),
    ]
    assert values.brief(chat) == "Hi"
    assert values.chat_in('[{"name": "x"}]') == []


def test_a_late_change_and_a_change_of_type_are_marked():
    lead = "word " * 5000
    assert ("ins", "b") in list(values.diff(lead + "a", lead + "b"))
    assert ("ins", '"') in list(values.diff(*values.comparable("42", '"42"')))
