"""What `FrontierScript` writes down: a few sums and flags for each component.

The ledger's tallies will not do with several faults, since they keep what a cure has outdated and
drop what a new fault has not.
"""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents import moves
from bdr_agents.arrays import matmul
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.sensors import HISTORY_BIT, PROBE_BIT
from bdr_jax.core.tables import ComponentClass, Consequence, Reading, Verb

KIND_SIGNS = 2 * np.array([HISTORY_BIT, PROBE_BIT], np.float32) - 1  # [2, K]
_SAYING_YES = np.array([[bits.constant(HISTORY_BIT)], [bits.constant(PROBE_BIT)]])  # Sets of kinds.
_MISSED = 4.0  # Against a site that is still degraded after a stopgap.


class Notes(struct.PyTreeNode):
    """A sum is of log-odds. Each array is [N] unless it says otherwise."""

    dependants: Set  # As far as they were known at the start.
    reach: Set
    under: Array  # bool[N, N]: i degrades j, and j does not degrade i.
    heat: Array  # Sums the alarms and metrics: does it show symptoms?
    checks: Array  # Sums `inspect_component` and the probes: is it a site?
    kind: Array  # [2, N]: sums the history bit and the probe bit, as they were read.
    cleared: Array  # It looked healthy, and no fault that landed since is likely to be here.
    covered: Array  # Something above it looks like a site.
    shaded: Array  # A fault here could have gone unseen, under the symptoms of another.
    tried: Array  # The set of kinds that changes here would have cured.
    fix: Array  # Those that its last change added, until that is seen to have failed.
    opens: Array  # The first tick on which its stopgap can give way, or 0 after another change.
    closes: Array  # The last tick on which its last change can have a consequence.
    trust: Array  # [2, classes]: sums how well each bit agreed with the cures.
    blamed: Array  # [M]: a spill landed within the window of this change.
    seeded: Array  # []

    @staticmethod
    def blank(observation: Observation) -> "Notes":
        size, dependants = len(observation.graph), bits.pack(observation.graph != 0)
        sums, ticks, sets = (jnp.zeros(size, kind) for kind in (np.float32, np.int32, np.uint32))
        reach = graphs.closure(dependants)
        table = bits.unpack(reach, size)
        return Notes(
            dependants=dependants,
            reach=reach,
            under=table & ~table.T,
            heat=sums,
            checks=sums,
            kind=jnp.zeros((2, size)),
            cleared=jnp.zeros(size, bool),
            covered=jnp.zeros(size, bool),
            shaded=jnp.ones(size, bool),
            tried=sets,
            fix=sets,
            opens=ticks,
            closes=ticks,
            trust=jnp.zeros((2, len(ComponentClass))),
            blamed=jnp.zeros(observation.changes.tick.shape, bool),
            seeded=jnp.int32(0),
        )

    def below(self, members: Array) -> Array:
        """bool[N] -> bool[N]: these and all that they degrade."""
        return bits.unpack(bits.union(bits.when(members, self.reach)), len(members))

    def above(self, members: Array) -> Array:
        """bool[N] -> bool[N]: these and all that degrade one of them."""
        return self.reach & bits.pack(members) != bits.EMPTY

    def after_reading(self, observation: Observation) -> "Notes":
        terms, answers = observation.terms, observation.ledger.answers * 1.0
        (verb, asked), error = moves.last_move(observation), terms.sensor_error
        here = np.arange(len(self.heat)) == asked

        def of(row: Reading, by: Verb, error: Array) -> Array:
            return (here & (verb == by)) * moves.log_odds(answers[row], 100 - error, error)

        heat, component, history, probe = (of(Reading(v), Verb(v), error[v]) for v in range(1, 5))
        probe_kind = of(Reading.PROBE_KIND, Verb.PROBE_STATE, terms.probe_kind_error) * (probe > 0)
        board, caught = answers[Reading.ALARM], 100 - error[Reading.ALARM]
        heat += (verb == Verb.INSPECT_SYSTEM) * jnp.where(
            self.dependants & bits.pack(board > 0) != bits.EMPTY,
            moves.log_odds(board, caught, terms.neighbour_alarm),
            moves.log_odds(board, caught, terms.false_alarm),
        )
        # Any edge just found has an end here, so every new path runs through here.
        up = self.above(here | (observation.graph[:, asked] != 0))
        up &= verb == Verb.INSPECT_DEPENDENCY
        down = self.below(here | (observation.graph[asked] != 0))
        return self.replace(
            reach=self.reach | bits.when(up, bits.pack(down)),
            under=self.under | up[:, None] & down[None] & ~(down[:, None] & up[None]),
            heat=self.heat + heat,
            checks=self.checks + component + probe,
            kind=self.kind + jnp.stack([history, probe_kind]),
        )

    def after_change(self, observation: Observation) -> "Notes":
        """A change outdates the readings below it, and one that outlasts its window is a lesson."""
        changes, windows, tick = observation.changes, Windows.of(observation), observation.tick
        last, (verb, _) = changes.count - 1, moves.last_move(observation)
        at_last = np.arange(len(self.heat)) == changes.component[last]
        here = at_last & (verb == Verb.EXECUTE)
        failed = at_last & (verb == Verb.QUERY_VALIDATION) & (observation.ledger.validation > 0)
        failed &= observation.failures.last_tick[Consequence.NEW_FAULT] <= changes.tick[last]
        cures, below = observation.terms.branch_cures[changes.branch[last]], self.below(here)
        missed = failed & (cures == 0)  # A stopgap that lifted nothing will not give way.

        is_over = (self.fix != 0) & (tick > self.closes) & ~here
        cured = bits.when(is_over, self.fix)[None]
        signs = jnp.sign(bits.count(cured & _SAYING_YES) - bits.count(cured & ~_SAYING_YES))
        of_class = classes(observation)[:, None] == np.arange(len(ComponentClass))[None]
        stale = is_over | below & ~here & (tick > self.closes)
        untried = jnp.where(cures & ~self.tried == 0, cures, cures & ~self.tried)
        return self.replace(
            heat=self.heat * ~below,
            checks=self.checks * ~below - _MISSED * missed,
            kind=self.kind * ~stale[None],
            cleared=self.cleared & ~missed | here,
            tried=bits.when(~stale, self.tried) | bits.when(here, cures),
            fix=jnp.where(here, untried, bits.when(~failed & ~is_over, self.fix)),
            opens=jnp.where(here, windows.opens[last] * (cures == 0), self.opens * ~missed),
            closes=jnp.where(here, windows.closes[last], self.closes * ~missed),
            trust=self.trust + matmul(signs * self.kind, of_class),
        )

    def after_landing(
        self, observation: Observation, recall: float, back: float, shades: tuple[bool, bool]
    ) -> "Notes":
        """`shades` says whether to fear that a fault which woke, or a seed, landed out of sight."""
        failures, tick, windows = observation.failures, observation.tick, Windows.of(observation)
        landed = failures.last_tick == tick
        seeded = self.seeded if failures.seeded is None else failures.seeded
        is_seed, is_hot = seeded > self.seeded, self.covered | (self.heat > 0)
        is_due, is_lift = (self.opens <= tick) & (tick <= self.closes), self.opens > 0
        # A relapse is put down to a stopgap, if one is due, sooner than to a change that passed.
        is_back = is_due & landed[Consequence.RELAPSE]
        is_back &= (self.fix == 0) | ~jnp.any(is_due & is_lift)
        woke = is_due & ~is_lift & landed[Consequence.NEW_FAULT] & ~is_seed
        related = self.below(woke)
        if observation.terms.mechanisms.order:
            related = (related | self.above(woke)) & (self.closes == 0)
        suspected, is_news = related | is_back, jnp.any(woke | is_back)
        floor = jnp.where(self.below(suspected), 0, jnp.where(is_news, -recall, -jnp.inf))
        in_window = (windows.opens <= tick) & (tick <= windows.closes) & windows.made
        return self.replace(
            heat=jnp.maximum(self.heat, floor),
            checks=jnp.where(suspected, jnp.maximum(self.checks, back * is_back), self.checks),
            cleared=self.cleared & ~suspected & ~(is_seed & is_hot),
            shaded=self.shaded | is_hot & (related & shades[0] | is_seed & shades[1]),
            fix=bits.when(~is_back, self.fix),
            blamed=self.blamed | in_window & landed[Consequence.SPILL],
            seeded=seeded,
        )


def classes(observation: Observation) -> Array:
    """int32[N]. Without traits, all the components are of one class."""
    given = observation.terms.component_class
    return jnp.zeros_like(observation.tolerance_hint) if given is None else given
