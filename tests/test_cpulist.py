from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hmpd.cpulist import MAX_CPUS, format_cpus, parse_classes, parse_cpus

cpu_sets = st.frozensets(st.integers(0, 40) | st.integers(0, MAX_CPUS - 1))


@given(cpu_sets, st.randoms())
def test_a_list_reads_back_in_any_order_and_with_spaces(cpus, random):
    parts = format_cpus(cpus).split(",")
    random.shuffle(parts)
    assert parse_cpus(" , ".join(parts) + "\n") == cpus


@given(st.text("0123456789,-/ \n_+٣x", max_size=12))
def test_any_text_is_refused_or_gives_separate_classes_of_real_cpus(text):
    with suppress(ValueError):
        classes = parse_classes(text)
        cpus = [cpu for cpus in classes for cpu in cpus]
        assert all(classes) and len(cpus) == len(set(cpus))
        assert text.isascii() and 0 <= min(cpus) <= max(cpus) < MAX_CPUS


def test_runs_are_written_as_the_kernel_writes_them():
    assert format_cpus({8, 0, 1, 2, 3, 10, 11}) == "0-3,8,10-11"


@pytest.mark.parametrize("text", ["3-1", "0-8192", "1,,2", "-1", "0-3:2", "a"])
def test_a_wrong_list_is_refused(text):
    with pytest.raises(ValueError, match=r"CPU|backwards"):
        parse_cpus(text)
