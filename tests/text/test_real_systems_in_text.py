"""The text of systems that are wide, cyclic or padded."""

import numpy as np
import pytest
from typer.testing import CliRunner

import bdr_jax
from bdr_jax.cli.main import app
from bdr_jax.core.tables import NONE, Reading
from bdr_jax.llm.guardrail.casebook import Casebook
from bdr_jax.text.game import Move, TextEpisode
from bdr_jax.text.names import service_names
from fleet_samples import LONG, LONGEST, ODD, path, scenario, systems, won


def begun(name):
    return TextEpisode.of(systems()[name], scenario(name))


def transcript(name):
    episode = begun(name)
    told = [episode.rules, episode.briefing]
    for action in won(name).actions:
        episode.play(episode.read(f"Action: {episode.names.action(action)}"))
        told.append(episode.observation())
    assert episode.verdict().success
    return told


def test_generated_names_are_distinct_at_every_size():
    assert [len(set(service_names(count))) for count in range(1, 257)] == list(range(1, 257))
    assert service_names(32)[::31] == ("storage", "cdn")
    assert service_names(256)[::255] == ("storage_1", "cdn_8")


def test_padding_changes_no_word():
    assert transcript("padded") == transcript("small")


def test_padding_cannot_be_named_and_its_actions_are_refused():
    episode = begun("padded")
    assert episode.read("probe_state(4)").action != NONE
    assert episode.read("probe_state(5)") == Move(NONE, '"5" is no service')
    episode.play(Move(systems()["padded"].action_names.index("probe_state(5)")))
    assert "> probe_state(5) was refused: there is no such service" in episode.observation()


def test_a_padded_environment_gives_its_names_to_no_other_system():
    episode = TextEpisode.of(systems()["padded"], systems()["padded"].pad(scenario("wide")))
    assert episode.names.components == service_names(68)


@pytest.mark.parametrize("name", [LONG, LONGEST, ODD], ids=len)
def test_long_names_are_read_in_every_form(name):
    episode, env = begun("wide"), systems()["wide"]
    action = env.action_names.index(f"probe_state({env.component_names.index(name)})")
    for reply in (
        episode.names.action(action),
        f"It looks local. **Action:** `probe_state({name})` (cost 3)",
        f'{{"action": "probe_state", "service": "{name}"}}',
    ):
        assert episode.read(reply) == Move(action)


def test_the_rules_tell_of_a_cycle_only_if_it_is_documented():
    env, cyclic = systems()["small"], scenario("small")
    api, jobs = map(env.component_names.index, ("api", "jobs"))
    documented, undocumented = map(np.array, (cyclic.public.dependants, cyclic.hidden.undocumented))
    documented[jobs], undocumented[jobs] = 0, 1 << api
    hidden = cyclic.replace(
        public=cyclic.public.replace(dependants=documented),
        hidden=cyclic.hidden.replace(undocumented=undocumented),
    )
    assert "in a cycle" in bdr_jax.TextGame(env, cyclic).rules
    assert "cycle" not in bdr_jax.TextGame(env, hidden).rules


def test_the_guardrail_weighs_no_padding():
    def odds(name):
        episode = begun(name)
        casebook = Casebook(episode.names.sensors)
        episode.play(episode.read("inspect_system"))
        casebook.watch(episode.game.observation())
        return casebook.odds(episode.game.observation())

    np.testing.assert_array_equal(odds("padded"), odds("small"))


def test_the_guardrail_can_weigh_any_number_of_alarms():
    episode = begun("wide")
    seen, casebook = episode.game.observation(), Casebook(episode.names.sensors)
    seen["graph"] = np.eye(256, k=1, dtype=np.int8)
    casebook.readings = {
        (row, c): True for row in (Reading.ALARM, Reading.METRICS) for c in range(256)
    }
    odds = casebook.odds(seen)
    assert np.isfinite(odds).all()
    assert odds.mean(axis=1).argmax() == 0


def test_a_person_wins_on_a_wide_system(tmp_path):
    file, actions = tmp_path / "mine.jsonl", won("wide").actions
    typed = "\n".join(map(begun("wide").names.action, actions))
    result = CliRunner().invoke(app, ["play", "--tier", f"{path()}#wide", "--save", file], typed)
    for part in ("in a cycle", "Verdict: won", "Fault: bad_release at auth"):
        assert part in result.output
    assert [episode.actions for episode in bdr_jax.read_trajectories(file)] == [actions]
