"""A data set's causes come from the JAX core, and a trajectory's from the reference."""

import numpy as np
import pytest

import bdr_jax
from bdr_agents import Agent
from bdr_jax.core.tables import NONE, Consequence, Reading
from bdr_jax.scenarios.splits import scenario_reader
from eventful import FUSE, A, eventful_env, eventful_episode, recorded
from handmade import change
from scenario_samples import write

pytestmark = pytest.mark.slow

COLUMNS = ("tick", "cause", "type", "site", "lifted", "lit", "neglected_site")


def as_row(hit):
    seed = hit["seed"] or {"lit": NONE, "neglected_site": NONE}
    cause = NONE if hit["cause"] is None else hit["cause"]
    kind, lifted = Consequence.labels().index(hit["type"]), hit["origin"] == "lift"
    return [hit["tick"], cause, kind, hit["site"], lifted, seed["lit"], seed["neglected_site"]]


def test_lifts_and_seeds_are_labelled_as_in_a_trajectory(tmp_path):
    env, file = eventful_env(), write(tmp_path, eventful_env().entry)
    # The fuse goes out on its last tick, is lit again by the relapse, and then burns down.
    late = recorded(FUSE - 3, *change(A, "throttle", "direct"), 3 * FUSE, "final_verify")
    for number, plan in enumerate((eventful_episode().actions, late.actions)):
        agent = Agent(
            lambda step, *_, plan=plan: (step + 1, plan[step]), lambda _: 0, jittable=False
        )
        folder = tmp_path / str(number)
        about = bdr_jax.write_dataset(folder, agent, file, episodes=3, causes=True)
        assert bdr_jax.make(**about["config"]).config == env.config
        arrays = {path.stem: np.load(path) for path in (folder / "privileged").rglob("*.npy")}
        rows = np.stack([arrays[name] for name in COLUMNS], axis=1)
        for episode in range(3):
            truth = bdr_jax.record(env, scenario_reader(env, "train")(episode), plan)
            assert rows[arrays["episode"] == episode].tolist() == list(
                map(as_row, truth.consequences)
            )
        assert arrays["lies"].tolist() == [[1 << Reading.HISTORY, 0, 0, 0]] * 3
        assert arrays["risky"].tolist() == [[0, 1, 0, 0]] * 3
        assert arrays["fault_buried"][0].tolist() == [False, True, False, False]
    assert len(set(arrays["lit"].tolist()) - {NONE}) == 2
