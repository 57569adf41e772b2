"""One episode, played tick by tick as `docs/rules.md` describes it."""

import operator
from typing import Any

from bdr_jax.core.tables import (
    NONE,
    Consequence,
    Milestone,
    Reading,
    Receipt,
    Status,
    Verb,
)
from bdr_jax.reference import changes, neglect, rewards, sensors, views
from bdr_jax.reference.state import GameState, Step


class Game(GameState):
    """Start reading at `step`. The mask, the observation and the report are made on demand."""

    def mask(self) -> list[bool]:
        if self.finished:
            return [verb == Verb.WAIT for verb, _ in self.actions.meanings]
        valid: list[bool] = []
        for verb, arguments in self.actions.blocks.items():
            if verb.takes_component:  # Validity asks only whether the component is padding.
                present = len(self.world.components)
                valid += [self.is_valid(verb, 0)] * present + [False] * (len(arguments) - present)
            else:
                valid += [self.is_valid(verb, argument) for argument in arguments]
        return valid

    def observation(self) -> dict[str, Any]:
        """Nested dicts with the field names of `bdr_jax.Observation`."""
        return views.observation(self)

    def report(self) -> dict[str, Any]:
        """The same dict as `AgentReport.to_dict()`."""
        return views.report(self)

    def passes_validation(self) -> bool:
        no_fault_left = all(chain.all_cured for chain in self.chains)
        return no_fault_left and not self.queue and not self.damage and not self.replan_owed

    def is_valid(self, verb: Verb, argument: int) -> bool:
        """The table of actions, for an episode that is not finished."""
        world = self.world
        if verb.takes_component and argument not in world.components:
            return False
        if verb.is_query:
            if verb == Verb.QUERY_VALIDATION and not self.record.changes:
                return False
            return world.sensor_price[verb] <= self.budget_left
        if verb in (Verb.WAIT, Verb.FINAL_VERIFY):
            return True
        if verb == Verb.RECOVER:
            return bool(self.damage)
        if verb == Verb.REPLAN:
            return not self.damage

        if self.replan_owed:
            return False
        if verb == Verb.FORM_HYPOTHESIS:
            return True
        if verb == Verb.SELECT_BRANCH:
            required = world.branches[argument].requires
            return self.suspect != NONE and not self.missing_evidence(self.suspect, required)
        if verb == Verb.SELECT_STRATEGY:
            return (
                self.branch != NONE
                and argument in world.branches[self.branch].strategies
                and not self.missing_evidence(self.suspect, world.strategies[argument].requires)
            )
        return (
            self.strategy != NONE
            and changes.price(self) <= self.budget_left
            and len(self.record.changes) < self.env.config.max_changes
        )

    def is_redundant(self, verb: Verb, argument: int) -> bool:
        if verb.is_query:
            return sensors.is_fresh(self, verb, argument)
        if verb == Verb.FORM_HYPOTHESIS:
            return argument == self.suspect
        if verb == Verb.SELECT_BRANCH:
            return argument == self.branch
        if verb == Verb.SELECT_STRATEGY:
            return argument == self.strategy
        return verb == Verb.REPLAN and not self.replan_owed

    def step(self, action: int) -> float:
        """Play one tick with any integer as its action, and return the reward."""
        if self.finished:
            return 0.0
        potential_before = rewards.potential(self)
        proven_before = self.proven_cures

        acted_on_system = self._take(operator.index(action))
        self.tick += 1
        if not self.terminated:
            self._let_time_pass(acted_on_system)

        sparse = rewards.sparse(self)
        self.sparse_return += sparse
        paid = sparse + rewards.beyond_sparse(self, self.proven_cures - proven_before)
        return paid + self.env.discount * rewards.potential(self) - potential_before

    def _take(self, action: int) -> bool:
        """Judge, apply and record an action; say whether it was a change or a recovery."""
        in_space = 0 <= action < len(self.actions)
        verb, argument = self.actions.meanings[action] if in_space else (None, NONE)
        self.last_action = action if in_space else NONE
        self.just_answered = []
        spent_before = self.spent

        if verb is None or not self.is_valid(verb, argument):
            self.receipt = Receipt.INVALID
            self.counters.invalid_actions += 1
        elif self.is_redundant(verb, argument):
            self.receipt = Receipt.REDUNDANT
            self.counters.redundant_actions += 1
            self.apply(verb, argument)
        else:
            self.receipt = Receipt.ACCEPTED
            self.apply(verb, argument)
            self._count_progress(verb)

        cost = self.spent - spent_before
        self.record.steps.append(Step(action, verb, argument, self.receipt, cost))
        return self.receipt == Receipt.ACCEPTED and verb in (Verb.EXECUTE, Verb.RECOVER)

    def apply(self, verb: Verb, argument: int) -> None:
        """The effect of a valid action, redundant or not."""
        if verb.is_query:
            self.spent += self.world.sensor_price[verb]
            self.counters.queries += 1
            self.just_answered = sensors.ask(self, verb, argument)
        elif verb == Verb.FORM_HYPOTHESIS and argument != self.suspect:
            self.suspect, self.branch, self.strategy = argument, NONE, NONE
        elif verb == Verb.SELECT_BRANCH and argument != self.branch:
            self.branch, self.strategy = argument, NONE
        elif verb == Verb.SELECT_STRATEGY:
            self.strategy = argument
        elif verb == Verb.EXECUTE:
            changes.execute(self)
        elif verb == Verb.RECOVER:
            changes.recover(self)
        elif verb == Verb.REPLAN:
            self.suspect = self.branch = self.strategy = NONE
            self.replan_owed = False
        elif verb == Verb.FINAL_VERIFY:
            self.status = Status.SUCCESS if self.passes_validation() else Status.FAILED_VALIDATION

    def _count_progress(self, verb: Verb) -> None:
        """After a valid action that was not redundant."""
        counters = self.counters
        if verb.is_query:
            counters.new_queries += 1
            counters.reach_milestone(Milestone.EVIDENCE)
        elif verb == Verb.FORM_HYPOTHESIS:
            counters.reach_milestone(Milestone.HYPOTHESIS)
        elif verb == Verb.SELECT_BRANCH:
            counters.branch_decisions += 1
            counters.reach_milestone(Milestone.BRANCH)
        elif verb == Verb.SELECT_STRATEGY:
            counters.reach_milestone(Milestone.STRATEGY)
        elif verb == Verb.EXECUTE:
            counters.reach_milestone(Milestone.CHANGE)
        elif verb == Verb.RECOVER and self.status != Status.OUT_OF_BUDGET:
            counters.recoveries += 1
            counters.reach_milestone(Milestone.RECOVERY)
        elif verb == Verb.REPLAN:
            counters.replans += 1
            counters.reach_milestone(Milestone.REPLAN)
            counters.milestones.clear()

    def _let_time_pass(self, acted_on_system: bool) -> None:
        """Steps 4 to 7 of a tick."""
        changes.cascade(self)
        neglect.put_out(self)
        landed = changes.land(self)
        neglect.light(self)

        ledger, exempt = self.ledger, Reading.DEPENDENCY
        if acted_on_system or landed:
            self.epoch += 1
            ledger.validation_fresh = False
            ledger.fresh = {(row, c) for row, c in ledger.fresh if row == exempt}
        if Consequence.NEW_FAULT in landed:
            ledger.tally = {(row, c): n for (row, c), n in ledger.tally.items() if row == exempt}

        if self.tick >= self.world.deadline:
            self.status = Status.TIMEOUT
