from random import Random

import pytest

from hmpd.measure.compare.verdict import BIG, HMPD, KERNEL, Run, mask_wins, measures


def rounds(seed, count=10, noise=0.02, drift=0.0, **times):
    random = Random(seed)
    return [
        {
            arm: Run((time * (1 + drift * number) * random.gauss(1, noise),), 1.0)
            for arm, time in {KERNEL: 1.0, **times}.items()
        }
        for number in range(count)
    ]


def verdict(measured, **options):
    return measures(measured, **options)[0].verdict(measured, HMPD)


@pytest.mark.parametrize("count", [2, 5, 10])
def test_with_nothing_to_gain_it_claims_a_difference_one_time_in_twenty(count):
    verdicts = [verdict(rounds(seed, count, hmpd=1)) for seed in range(200)]
    assert 2 <= 200 - verdicts.count("no difference") <= 16


@pytest.mark.parametrize("drift", [0, 0.05])
@pytest.mark.parametrize(("time", "right"), [(1 / 1.05, "better"), (1.05, "worse")])
def test_ten_rounds_find_five_percent_under_two_percent_of_noise(time, right, drift):
    verdicts = [verdict(rounds(seed, drift=drift, hmpd=time)) for seed in range(200)]
    assert verdicts.count(right) >= 180


def test_a_figure_decides_in_place_of_the_time():
    measured = [
        {KERNEL: Run((1,), 1, figures=(10,)), HMPD: Run((2,), 1, figures=(12 + n / 10,))}
        for n in range(5)
    ]
    assert verdict(measured) == "better"
    assert verdict(measured, lower_is_better=True) == "worse"


def test_commands_side_by_side_count_alike():
    measured = [{KERNEL: Run((1, 100), 1), HMPD: Run((0.5, 128), 1)}] * 3
    changes = {m.key: m.change(measured, HMPD).mean for m in measures(measured)}
    assert changes == pytest.approx(
        {"wall_s": -0.2, "wall_1_s": -0.5, "wall_2_s": 0.28, "cpu_s": 0}
    )


@pytest.mark.parametrize(("joules", "shown"), [(5.0, True), (0.0, False), (None, False)])
def test_energy_is_shown_only_if_every_run_has_it(joules, shown):
    measured = [{KERNEL: Run((1,), 1, 4.0), HMPD: Run((1,), 1, joules)}] * 2
    assert ("energy_j" in [measure.key for measure in measures(measured)]) == shown


@pytest.mark.parametrize(
    ("big", "hmpd", "wins"), [(0.7, 1, True), (0.7, 0.7, True), (0.9, 0.7, False), (1.5, 2, False)]
)
def test_a_plain_mask_wins_unless_the_kernel_or_hmpd_does_better(big, hmpd, wins):
    measured = rounds(0, **{BIG: big, HMPD: hmpd})
    assert mask_wins(measured, measures(measured)[0]) == wins
