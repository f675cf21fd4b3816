import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hmpd.errors import InputError
from hmpd.fields import MAX_ID
from hmpd.service.api.messages import (
    MAX_REQUEST_BYTES,
    TARGETED,
    Command,
    Request,
    encode,
    parse_request,
)

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)
near_misses = st.fixed_dictionaries(
    {"command": st.sampled_from(list(Command)) | values},
    optional={
        "id": st.integers(-2, 9) | values,
        "name": values,
        "class": values,
        "thread": values,
        "expires": values,
    },
).map(encode)


@given(st.binary() | values.map(lambda value: json.dumps(value).encode()) | near_misses)
def test_any_line_is_a_whole_request_or_an_input_error(line):
    try:
        request = parse_request(line)
    except InputError as error:
        assert 0 < len(str(error)) < 1000
    else:
        assert (type(request.place), type(request.thread)) == (str, bool)
        if request.command in TARGETED and not isinstance(request.target, str):
            assert type(request.target) is int and 0 < request.target <= MAX_ID


@given(st.sampled_from(list(Command)), st.integers(1, MAX_ID), st.text(max_size=50), values)
def test_a_request_is_one_line_and_may_have_fields_from_the_future(command, target, place, extra):
    fields = {"command": command, "id": target, "class": place, "thread": False}
    line = encode(fields | {"later": extra})
    assert line.count(b"\n") == 1
    target, place = target * (command in TARGETED), place * (command == "pin")
    assert parse_request(line) == Request(command, target=target, place=place)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (encode({"command": "stauts"}), "did you mean 'status'"),
        (encode({"protocol": 2, "command": "status"}), "speaks protocol 1, not 2"),
        (encode({"command": "explain", "id": True}), "id: expected a whole number"),
        (encode({"command": "explain", "id": 0}), "from 1 to 4194304"),
        (encode({"command": "explain", "id": 2**64}), "from 1 to 4194304"),
        (b"[" * MAX_REQUEST_BYTES, "one JSON object"),
        (b" " * (MAX_REQUEST_BYTES + 1), "limit of 4096 bytes"),
    ],
    ids=range(7),
)
def test_a_bad_request_is_told_why(line, message):
    with pytest.raises(InputError, match=message):
        parse_request(line)


def test_a_request_typed_on_windows_is_understood():
    line = b'\xef\xbb\xbf {"protocol": 1, "command": "status"}\r'
    assert parse_request(line).command == "status"
