from dataclasses import fields
from pathlib import Path

from hmpd.model import CoreClass, Machine, Sample, ThreadSample
from hmpd.ports import Snapshot


def test_the_manual_has_every_field_that_a_policy_sees():
    page = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    section = page.partition("## What a policy sees")[2].partition("\n## ")[0]
    names = [*Snapshot._fields, *Sample._fields, *ThreadSample._fields]
    names += [field.name for kind in (Machine, CoreClass) for field in fields(kind)]
    assert [name for name in names if f"`{name}`" not in section] == []
