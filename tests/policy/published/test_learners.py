import numpy as np
import pytest

from hmpd.errors import InputError
from hmpd.model import Sample
from hmpd.policy.published import features
from hmpd.policy.published.neural import Networks
from hmpd.policy.published.sarsa import Agent, SarsaOptions
from hmpd.policy.published.tiles import Tilings
from tests.support.toy_machine import Toy, machine_of, policy_on

FOUR = machine_of(1, 3)
QUICKLY = {"reward": "speedup", "gamma": 0.0, "epsilon": 1.0, "decay": 100, "alpha": 0.03}


def test_back_propagation_matches_numerical_gradients():
    random = np.random.default_rng(1)
    networks, state, targets = Networks((2, 2), 6, 2.0, random), random.random(6), random.random(2)

    def loss():
        return ((targets - networks.values(state)[1]) ** 2).sum() / 2

    expected = {}
    for name, array in networks.arrays.items():
        expected[name] = array.copy()
        for index in np.ndindex(array.shape):
            weight, losses = array[index], []
            for array[index] in (weight + 1e-6, weight - 1e-6):
                losses.append(loss())
            array[index] = weight
            expected[name][index] -= 0.5 * (losses[0] - losses[1]) / 2e-6
        assert abs(expected[name] - array).max() > 1e-3
    networks.train(state, 1, targets, alpha=0.5)
    for name, array in networks.arrays.items():
        np.testing.assert_allclose(array, expected[name], atol=1e-8, err_msg=name)


@pytest.mark.parametrize(("threads", "sets"), [(2, 200), (4, 400)])
def test_the_sizes_are_the_published_ones(threads, sets):
    tiles, neural = (policy_on(FOUR, name, threads=threads) for name in ("tiles", "neural"))
    assert tiles.inputs == 16 * threads
    assert tiles.model()["weights"].shape == (threads, sets * 3 * 9)
    assert neural.model()["hidden"].shape == (threads, 1, 19 * threads // 2, 19 * threads)


def test_each_tiling_has_nine_tiles_and_its_own_edges():
    tilings = Tilings(np.array([[0, 1]]), 1, 0.0)
    grid = np.linspace(0, 1, 29)
    active = np.array([tilings.active(np.array([x, y])) for x in grid for y in grid])
    assert [set(tiling) for tiling in active.T] == [set(range(n, n + 9)) for n in (0, 9, 18)]
    assert len({tuple(tiles) for tiles in active}) == 7 * 7


def test_features_from_a_worked_example():
    counts = {"instructions": 1000, "cycles": 2000, "loads": 300, "stores": 100, "branches": 200}
    counts |= {"l1i_misses": 10, "l1d_misses": 40, "l2i_misses": 1, "llc_misses": 5}
    counts |= {"branch_misses": 20, "load_queue_fill": 500}
    mix = [0.3, 0.1, 0.2, 0, 0, 0, 0, 0, 0]
    assert features.rates(counts) == pytest.approx([*mix, 0.4, 0.9, 0.9, 0.9, 1, 0.75, 1])
    hits_and_misses = [0.99, 0.01, 0.36, 0.04, 0.009, 0.001, 0.036, 0.004, 0.18, 0.02]
    assert features.per_instruction(counts) == pytest.approx(mix + hits_and_misses)


@pytest.mark.parametrize(("method", "expected"), [("sarsa", {1.5, 3.0}), ("q-learning", {3.0})])
def test_sarsa_follows_the_action_taken_and_q_learning_the_best(method, expected):
    learned = set()
    for seed in range(10):
        q = Tilings(np.array([[0, 1]]), 2, 0.0)
        q.weights[:, 1] = 1.0, 4.0
        options = SarsaOptions(method, alpha=1.0, gamma=0.5, epsilon=1.0)
        agent = Agent(q, options, np.random.default_rng(seed))
        agent.step(0.0, np.array([0]), [0])
        agent.step(1.0, np.array([1]), [0, 1])
        learned.add(q.weights[0, 0])
    assert learned == expected


def test_exploration_decays_and_a_saved_model_remembers_how_far():
    policy, successor = (policy_on(FOUR, "neural", epsilon=0.4, decay=10) for _ in range(2))
    Toy(policy, [0.5] * 4).run(21)
    successor.restore(policy.model())
    assert successor.agent.epsilon == pytest.approx(0.1)


@pytest.mark.parametrize("name", ["tiles", "neural"])
@pytest.mark.parametrize("method", ["sarsa", "q-learning"])
@pytest.mark.parametrize("slow", [[0.3, 0.8, 0.7, 0.9], [0.8, 0.7, 0.3, 0.9]])
def test_it_learns_who_gains_most(name, method, slow):
    options = QUICKLY | ({"initial": 3} if name == "tiles" else {})
    history = Toy(policy_on(FOUR, name, method=method, **options), slow).run(700)
    assert history[-100:].count([slow.index(0.3) + 1]) > 90


def test_switch_passes_the_big_core_on_and_stay_keeps_it():
    policy = policy_on(FOUR, "neural", actions="stay-switch")
    actions = iter([1, 0, 1, 1, 1])
    policy.agent.step = lambda *_: next(actions)
    assert Toy(policy, [0.5] * 4).run(5) == [[2], [2], [3], [4], [1]]


def test_the_reward_is_the_weighted_speedup_against_a_profile():
    policy, rewards = policy_on(FOUR, "neural"), []
    toy = Toy(policy, [0.5] * 4)
    policy.profile = lambda thread: toy.time * thread.tid / 10
    policy.agent.step = lambda reward, *_: rewards.append(reward) or 0
    toy.run(3)
    assert rewards[1:] == pytest.approx([0.1 + 0.2 + 0.3 + 0.4] * 2)


@pytest.mark.parametrize(("ended", "value"), [({1, 2}, -1.0), ({1}, 5.0)])
def test_only_the_end_of_every_program_ends_an_episode(ended, value):
    policy = policy_on(machine_of(1, 1), "tiles", threads=2, alpha=1.0, initial=5)
    toy = Toy(policy, [0.5, 0.5])
    toy.step()
    state, action = policy.agent._pending
    toy.loop.step(Sample(2, 1.0, [], ended=frozenset(ended)))
    assert policy.agent.q.values(state)[action, 0] == pytest.approx(value)


def test_nothing_is_learned_from_a_move_that_did_not_happen():
    policy = policy_on(FOUR, "neural", epsilon=1.0)
    toy, obeyed = Toy(policy, [0.5] * 4), 0
    start = dict(toy.cpus)
    for _ in range(40):
        obeyed += toy.run(1) == [[1]]
        toy.cpus = dict(start)
    toy.step()
    assert 0 < policy.agent.steps == obeyed < 40


@pytest.mark.parametrize("name", ["tiles", "neural"])
def test_an_ensemble_weighs_its_members_equally(name):
    members = [policy_on(FOUR, name) for _ in range(2)]
    for member, slow in zip(members, ([0.2, 0.9, 0.9, 0.9], [0.9, 0.5]), strict=True):
        Toy(member, slow).run(20)
    model, options = members[0].combine([member.model() for member in members])
    ensemble = policy_on(FOUR, name, **options)
    ensemble.restore(model)
    state = ensemble.encode(np.linspace(0, 1, ensemble.inputs))
    mean = np.mean([member.agent.q.values(state)[:, 0] for member in members], axis=0)
    assert ensemble.agent.q.values(state).mean(axis=1) == pytest.approx(mean)


def test_divergence_is_a_fault_and_not_a_model():
    policy = policy_on(FOUR, "neural")
    policy.agent.q.output_bias *= 1e13
    with pytest.raises(ArithmeticError, match=r"lower learning\.options\.alpha"):
        policy.agent.step(0.0, np.zeros(policy.inputs), [0])


@pytest.mark.parametrize(
    ("name", "array", "value"),
    [("tiles", "pairs", 64), ("neural", "hidden", np.nan), ("quartile", "steps", -1)],
)
def test_an_impossible_model_is_refused(name, array, value):
    policy = policy_on(FOUR, name)
    model = policy.model()
    model[array].flat[0] = value
    with pytest.raises(ValueError):
        policy.restore(model)


def test_a_wrong_option_is_named():
    with pytest.raises(InputError, match=r"learning.options: unknown key 'gama'.*'gamma'"):
        policy_on(FOUR, "neural", gama=0.5)
