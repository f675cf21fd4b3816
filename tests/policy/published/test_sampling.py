from tests.support.toy_machine import Toy, machine_of, policy_on


def test_it_tries_every_mapping_once_and_keeps_the_best():
    toy = Toy(policy_on(machine_of(1, 3), "sampling"), [0.8, 0.7, 0.3, 0.9])
    assert toy.run(6) == [[2], [3], [4], [3], [3], [3]]


def test_only_a_jump_of_more_than_half_makes_it_look_again():
    toy = Toy(policy_on(machine_of(1, 1), "sampling"), [0.6, 0.9])
    assert toy.run(4)[-1] == [1]
    toy.slow[2] = 0.5
    assert toy.run(3) == [[1]] * 3
    toy.slow[2] = 0.2
    assert toy.run(3) == [[2]] * 3


def test_the_stall_after_a_switch_is_not_taken_for_the_mapping():
    toy = Toy(policy_on(machine_of(1, 1), "sampling"), [0.6, 0.3])
    assert toy.run(1) == [[2]]
    toy.slow[1] = 0
    assert toy.run(1) == [[2]]
    toy.slow[1] = 0.6
    assert toy.run(3) == [[2]] * 3


def test_it_fills_several_big_cores():
    toy = Toy(policy_on(machine_of(2, 1, 1), "sampling"), [0.8, 0.4, 0.9, 0.3])
    assert toy.run(8)[-2:] == [[2, 4], [2, 4]]
