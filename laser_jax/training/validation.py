"""Scoring a model while it trains: on the run's own validation set and any further ones, keeping the best step."""

from ml_collections import ConfigDict

from laser_jax.messages import UserError, say
from laser_jax.models.modules import Variables
from laser_jax.models.saved import Saved
from laser_jax.runs import best
from laser_jax.runs.folder import RunFolder
from laser_jax.training import devices
from laser_jax.training.task import Evaluation, Scores, Trainable, numbers


class Validation:
    """Its faults show when it is made, before the first step. `variables` are any that fit the model."""

    def __init__(self, task: Trainable, config: ConfigDict, run: RunFolder, variables: Variables) -> None:
        self._task, self._run, self._best_by = task, run, config.keep_best
        self._further_sets = {
            name: task.validation_set(path, config, variables) for name, path in config.data.eval_sets.items()
        }
        if self._best_by:
            scores = self._scores(variables)
            if not isinstance(scores.get(self._best_by, ""), float | None):
                known = ", ".join(numbers(scores)) or "nothing, as there is no validation data"
                raise UserError(f"keep_best is {self._best_by!r}, and validation gives: {known}.")
            if not 0 < config.eval_every < config.num_steps and devices.is_lead():
                say(f"With eval_every at {config.eval_every}, keep_best has only the last step to choose from.")

    def during_training(self, step: int, variables: Variables) -> Scores:
        if not self._best_by:
            return self._scores(variables)
        return self._rank(step, self._task.finish(variables))  # The best step has to be a whole model.

    def at_last_step(self, step: int, finished: Variables) -> None:
        if self._best_by:
            self._rank(step, finished)

    def final(self, finished: Variables) -> Evaluation:
        return self._task.evaluate(finished).noting(self._further_scores(finished))

    def _rank(self, step: int, finished: Variables) -> Scores:
        scores, name = self._scores(finished), self._best_by
        if scores[name] is not None and devices.is_lead():
            lower_is_better = self._task.lower_is_better(name.rpartition("/")[2])
            best.keep_if_better(self._run, Saved(self._task.card, finished), step, name, scores[name], lower_is_better)
        return scores

    def _scores(self, variables: Variables) -> Scores:
        return self._task.validate(variables) | self._further_scores(variables)

    def _further_scores(self, variables: Variables) -> Scores:
        """Each is named `SET/SCORE`."""
        return {
            f"{set_name}/{name}": value
            for set_name, score in self._further_sets.items()
            for name, value in score(variables).items()
            if isinstance(value, float | None)
        }
