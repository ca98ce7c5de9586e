from itertools import pairwise

import pytest

from evaltrail.core.errors import Fatal
from evaltrail.core.sealing import fingerprint
from evaltrail.core.secrets_keys import SecretsKeys
from evaltrail.core.settings import Settings


def holding(key, adopted=None, **settings):
    keys = SecretsKeys(Settings(key, **settings))
    if adopted:
        keys.follow(adopted)
    return keys


FIRST = holding("old").adoption(rotating=False)


def test_at_each_step_of_a_rotation_neighbours_understand_each_other():
    both = holding("new", FIRST, previous_secrets_key="old")
    assert both.adoption(rotating=False) is None
    second = both.adoption(rotating=True)
    steps = [
        holding("old", FIRST),
        both,
        holding("new", second, previous_secrets_key="old"),
        holding("new", second),
    ]
    for pair in pairwise(steps):
        for one, other in (pair, pair[::-1]):
            one.require_right()
            assert one.service_key in other.service_keys
            assert other.open("id", one.seal("id", b"")) == b""
            assert other.open("another id", one.seal("id", b"")) is None
            assert one.receipt_secret == other.receipt_secret
    assert steps[0].service_key not in steps[-1].service_keys


def test_data_that_records_no_key_is_taken_to_be_under_the_previous_one():
    adopted = holding("new", previous_secrets_key="old").adoption(rotating=False)
    assert adopted.fingerprint == fingerprint("old")


def test_another_key_is_refused_until_the_right_one_is_declared_lost():
    for lost in ("", "yes", fingerprint("new")):
        with pytest.raises(Fatal, match=f"EVALTRAIL_LOST_SECRETS_KEY={fingerprint('old')}"):
            holding("new", FIRST, lost_secrets_key=lost).require_right()
    keys = holding("new", FIRST, lost_secrets_key=fingerprint("old"))
    keys.require_right()
    adopted = keys.adoption(rotating=False)
    assert (adopted.fingerprint, adopted.was_lost) == (fingerprint("new"), True)
