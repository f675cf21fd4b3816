import io
import os
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.lib import format as npy

from hmpd.config import Settings
from hmpd.cpulist import parse_classes
from hmpd.errors import HmpdError
from hmpd.files.model_file import (
    MAX_MODEL_BYTES,
    DamagedModel,
    ForeignModel,
    ModelFile,
    NewerModel,
    UnusableModel,
    encode,
)
from hmpd.model import CoreClass, Machine
from hmpd.ports import Policy
from tests.support.dummy_policy import OTHER_BOARD, dummy, forged

SOUND = encode(dummy(5))
RELEASED = Path(__file__).parents[1] / "formats" / "model-1.npz"


class Later(Policy):
    """A later version of the released policy, with the given blank arrays."""

    def __init__(self, arrays):
        super().__init__(ModelFile.read(RELEASED).machine, Settings())
        self.arrays = arrays

    def model(self):
        return self.arrays

    def restore(self, model):
        self.arrays = model


def released_arrays():
    with np.load(RELEASED) as saved:
        return {name: saved[name] for name in saved.files if name != "model.json"}


def test_a_policy_may_gain_and_drop_arrays():
    saved = released_arrays()
    saved.popitem()
    policy = Later({name: np.zeros_like(a) for name, a in saved.items()} | {"new": np.full(3, 7)})
    ModelFile.read(RELEASED).restore(policy)
    assert policy.arrays.pop("new").tolist() == [7, 7, 7]
    assert {n: a.tobytes() for n, a in policy.arrays.items()} == {
        n: a.tobytes() for n, a in saved.items()
    }


def test_an_array_that_was_dropped_is_not_read():
    buffer = io.BytesIO(SOUND)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr("dropped.npy", b"not an array")
    assert list(ModelFile(buffer.getvalue()).arrays_for(dummy())) == ["beads"]


def test_a_model_with_no_array_in_common_is_foreign():
    with pytest.raises(ForeignModel, match="none of this policy's arrays"):
        ModelFile.read(RELEASED).restore(Later({"new": np.zeros(3)}))


def test_a_damaged_name_is_not_taken_for_a_dropped_array():
    saved = released_arrays()
    name = f"{next(iter(saved))}.npy".encode()
    before, _, after = RELEASED.read_bytes().rpartition(name)
    with pytest.raises(DamagedModel):
        ModelFile(before + b"?" + name[1:] + after).restore(Later(saved))


@given(arrays(float, 4, elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_a_model_comes_back_bit_for_bit(beads):
    policy = dummy()
    policy.beads = beads
    assert ModelFile(encode(policy)).arrays_for(dummy())["beads"].tobytes() == beads.tobytes()


def test_numpy_reads_it_without_pickle():
    assert np.load(io.BytesIO(SOUND), allow_pickle=False)["beads"].tolist() == [5, 0, 0, 0]


def test_a_changed_byte_is_noticed_or_harmless():
    refused = 0
    for position in range(len(SOUND)):
        data = bytearray(SOUND)
        data[position] ^= 0x41
        try:
            assert ModelFile(bytes(data)).arrays_for(dummy())["beads"].tolist() == [5, 0, 0, 0]
        except UnusableModel:
            refused += 1
    assert refused > len(SOUND) / 2


@given(st.integers(0, len(SOUND) - 1), st.binary(max_size=40))
def test_a_file_cut_short_is_damaged(length, tail):
    with pytest.raises(DamagedModel):
        ModelFile(SOUND[: min(length, len(SOUND) - 22)] + tail).arrays_for(dummy())


@pytest.mark.parametrize(
    ("data", "kind", "words"),
    [
        (forged(np.array([1, np.nan, 0, 0])), DamagedModel, "NaN"),
        (forged(np.array([1, -np.inf, 0, 0])), DamagedModel, "infinity"),
        (forged(np.array([-1.0, 0, 0, 0])), DamagedModel, "a negative count"),
        (forged(np.zeros(5)), ForeignModel, r"\(5,\), not float64 \(4,\)"),
        (forged(np.zeros(4, np.float32)), ForeignModel, "float32"),
        (forged(np.array([print] * 4, object)), ForeignModel, "object"),
        (forged(method=zipfile.ZIP_BZIP2), DamagedModel, "deflate"),
        (forged(format=2, machine="new"), NewerModel, "format 2"),
        (forged(format="1"), DamagedModel, "format"),
        (forged(machine={}), DamagedModel, "classes"),
        (forged(learning={"policy": "tiles"}), ForeignModel, "tiles"),
        (encode(dummy(5, OTHER_BOARD)), ForeignModel, "another big:1024"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_model_leaves_the_policy_as_it_was(data, kind, words):
    policy = dummy()
    with pytest.raises(kind, match=words):
        ModelFile(data).restore(policy)
    assert policy.beads.tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("claimed", [4, 4_000_000])
def test_a_bomb_is_never_inflated(claimed):
    member = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (claimed,)}
    npy.write_array_header_1_0(member, header)
    data = forged(member.getvalue() + bytes(32_000_000))
    tracemalloc.start()
    try:
        with pytest.raises(UnusableModel):
            ModelFile(data).arrays_for(dummy())
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


def test_a_huge_file_and_a_pipe_are_refused_unread(tmp_path):
    (huge := tmp_path / "huge").touch()
    os.truncate(huge, MAX_MODEL_BYTES << 10)
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(DamagedModel, match="16 MiB"):
        ModelFile.read(huge)
    with pytest.raises(DamagedModel, match="regular"):
        ModelFile.read(pipe)


def test_a_nan_is_never_written():
    with pytest.raises(HmpdError, match="NaN"):
        encode(dummy(np.nan))


@pytest.mark.parametrize(
    ("chip", "capacity", "cpus", "fits"),
    [
        ("A76/A55", 530, "0-1/2-3", True),
        ("A76/A55", 380, "0/2", True),
        ("A76/A55", 800, "0-1/2-3", False),
        ("A76/A55", 512, "2-3/0-1", False),
        ("", 420, "0-1/2-3", True),
        ("", 530, "0-1/2-3", False),
    ],
)
def test_a_model_outlives_a_shift_in_capacities(chip, capacity, cpus, fits):
    def machine(capacity, cpus):
        big, little = parse_classes(cpus)
        classes = CoreClass("big", big, 1024), CoreClass("little", little, capacity)
        return Machine(classes, chip=chip)

    policy = dummy(0, machine(capacity, cpus))
    with suppress(ForeignModel):
        ModelFile(encode(dummy(5, machine(398, "0-1/2-3")))).restore(policy)
    assert policy.count == (5 if fits else 0)
