import re

import pytest

from hmpd.core import guard
from hmpd.linux import affinity, facts, heirs, keeper, recovery
from tests.faults.episode import run_seed
from tests.faults.kills import kill_repeatedly
from tests.support.puppet import needs_two_cpus

SEEDS = 300


def test_the_rules_hold_through_every_kind_of_fault():
    episodes = [run_seed(seed) for seed in range(SEEDS)]
    happened = set().union(*(episode.faults.happened for episode in episodes))
    assert happened == {fault.__name__ for fault in episodes[0].faults.rates}
    assert sum(episode.invariants.pins for episode in episodes) > 3 * SEEDS


def test_a_process_that_takes_the_id_of_an_heirs_leader_keeps_its_users_mask():
    assert run_seed(88002).invariants.pins


def test_a_seed_repeats_exactly():
    first, second = run_seed(7), run_seed(7)
    assert (first.kernel.asked, first.world.now_ns) == (second.kernel.asked, second.world.now_ns)


def grant_anything(self, wanted, touchable, machine):
    return dict(wanted)


SABOTAGE = {
    "the guard objects to nothing": (guard, "_objection", lambda thread: None, "rule [15]"),
    "the guard grants any CPU": (guard.Guard, "grant", grant_anything, "rule 1"),
    "the guard forgets a user's change": (guard, "MAX_REMEMBERED", 0, "rule 2"),
    "claims are ignored": (facts, "claimed_by_another", lambda *_: False, "rule 5"),
    "any mask passes for ours": (affinity.Affinity, "shows", lambda *_: True, "rules? [123]"),
    "heirs are not looked for": (heirs._Family, "entries", lambda *_: [], "rule [34]"),
    "orphans are not looked for": (heirs._Family, "_adopted", lambda *_: False, "rule [34]"),
    "the mask alone makes an heir": (heirs._Family, "_adopted", lambda *_: True, "undid a user"),
    "slow forks are not waited for": (keeper, "FORK_NS", 0, "rule [34]"),
    "pins are not written first": (keeper.Keeper, "_record", lambda _: None, "not in the ledger"),
    "the ledger is not read back": (recovery, "_load", lambda *_: ([], None), "rule [34]"),
}


@pytest.mark.parametrize("sabotage", SABOTAGE)
def test_the_checks_bite(sabotage, monkeypatch):
    *patch, rule = SABOTAGE[sabotage]
    monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match=rule) as failure:
        for seed in range(SEEDS):
            run_seed(seed)
    assert re.search(rf"soak --seed {seed}$", failure.value.__notes__[0])


@pytest.mark.real
@needs_two_cpus
def test_restore_leaves_no_mask_after_kill_9(tmp_path):
    assert sum(kill_repeatedly(tmp_path, range(3))) > 0
