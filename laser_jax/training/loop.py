"""The one training loop."""

import contextlib
import dataclasses
import math
import signal
import time
from collections.abc import Generator, Sequence
from typing import Any

import jax

from laser_jax.messages import UserError, say
from laser_jax.models import saved
from laser_jax.models.modules import Variables
from laser_jax.runs import checkpoints, metrics
from laser_jax.runs.checkpoints import Checkpoints
from laser_jax.runs.folder import BEST_MODEL, Origin, RunFolder
from laser_jax.training import devices, feed, freezing, optimizers, stopping, transfer
from laser_jax.training.parts import Parts
from laser_jax.training.progress import Progress, crossed
from laser_jax.training.step import State, compile_steps, initial_state
from laser_jax.training.task import Evaluation
from laser_jax.training.validation import Validation

CALLS_BETWEEN_POLLS = 10  # How often several hosts ask each other whether one was told to stop.
PROFILED_CALLS = range(10, 20)


def train(
    parts: Parts, run: RunFolder, origin: Origin, own_dataset: Any = None, early_signals: Sequence[int] = ()
) -> Evaluation:
    """Train to `num_steps` from wherever the run stands, and evaluate its last step.

    `early_signals` holds those that were deferred before the loop began.
    """
    task, config = parts.task, parts.config
    step, state = _start(parts, run, origin)
    validation = Validation(task, config, run, devices.local_copy(state.variables))
    if step == config.num_steps:
        return validation.final(devices.local_copy(state.variables))

    with contextlib.ExitStack() as stack:
        signals = stack.enter_context(stopping.deferred_signals())
        signals.extend(early_signals)
        saver = stack.enter_context(contextlib.closing(Checkpoints(run.checkpoints, config.keep_checkpoints)))
        log = stack.enter_context(metrics.open_log(run, step)) if devices.is_lead() else None
        rate = optimizers.schedule(config.optimizer, config.num_steps)
        progress = stack.enter_context(
            contextlib.closing(Progress(step, config.num_steps, config.log_every, rate, log))
        )
        calls = stack.enter_context(contextlib.closing(_calls(parts, own_dataset, run, state, step, progress)))
        saved_at = -math.inf
        try:
            for call, (state, count) in enumerate(calls, 1):
                before, step = step, step + count
                last = step == config.num_steps
                polled = jax.process_count() == 1 or call % CALLS_BETWEEN_POLLS == 0
                stop = not last and polled and devices.any_host(bool(signals))
                if last:
                    progress.catch_up()
                    finished = task.finish(devices.local_copy(state.variables))
                    validation.at_last_step(step, finished)
                    state = state._replace(variables=devices.replicate(finished))
                elif crossed(before, step, config.eval_every):
                    progress.catch_up()
                    progress.validated(validation.during_training(step, devices.local_copy(state.variables)))
                due = crossed(before, step, config.checkpoint_every)
                if last or stop or (due and devices.any_host(time.monotonic() - saved_at >= config.checkpoint_gap_s)):
                    progress.catch_up()
                    if log:
                        log.publish()
                    saver.save(step, state.stored())
                    saved_at = time.monotonic()
                if stop:
                    raise stopping.Stopped(step, signals[0] if signals else signal.SIGTERM)
        except FloatingPointError as error:
            raise UserError(
                f"Training diverged at step {error}: the loss or a weight is NaN or infinite. Checkpoints from before "
                f"that are kept in {run.name}. Try a lower optimizer.learning_rate, in a new --workdir."
            ) from None
        evaluation = validation.final(devices.local_copy(state.variables))
        progress.validated(evaluation.scores)
    return evaluation


def _start(parts: Parts, run: RunFolder, origin: Origin) -> tuple[int, State]:
    """The step and state to go on from. A folder with no checkpoint has nothing to lose, and starts afresh."""
    task, config, step, state = parts.task, parts.config, 0, None

    def first_state(start: Variables | None = None) -> State:
        return initial_state(dataclasses.replace(parts, start=start))

    if checkpoints.steps(run.checkpoints):
        run.check_same_run(config.to_dict(), task.data_identity, origin)
        template = jax.eval_shape(first_state)
        step, items = checkpoints.read_newest(run.checkpoints, template.stored())
        saved.check_fits(items["variables"], {"params": template.variables["params"]}, run.name)
        _announce_resumption(run, step, config.num_steps)
        if not devices.agree(step):  # It also waits until no host is still reading.
            raise UserError(
                f"The hosts read different checkpoints of {run.name}. Check that all see it, and start again."
            )
        if devices.is_lead():
            checkpoints.set_aside_after(run.checkpoints, step)
        devices.agree(step)
        state = devices.replicate(State(**items))
    if devices.is_lead():
        if step < config.num_steps:
            run.forget_results()
        if step == 0:
            (run.path / BEST_MODEL).unlink(missing_ok=True)
        run.record(config.to_dict(), task.card, task.data_identity, origin, resumed=step > 0)
        task.membership.write(run)
    if state is None:
        state = jax.jit(first_state, out_shardings=devices.replicated())(parts.start)
        optimizers.refuse_idle_multipliers(config.optimizer, layers=state.variables["params"].keys())
        _announce_weights(state.variables, parts.start, config.optimizer.freeze)
    if devices.is_lead():
        size = sum(leaf.size for leaf in jax.tree.leaves(state.variables["params"]))
        run.write_json("run.json", run.description() | {"parameters": size})
        if step < config.num_steps:
            say(f"Training {size:,} parameters on {devices.describe()}, in {run.name}")
    return step, state


def _announce_weights(variables: Variables, start: Variables | None, freeze: str) -> None:
    """Every host makes the checks that these descriptions hold, so that all refuse together."""
    lines = []
    if start is not None:
        lines.append(transfer.describe(start, variables))
    if freeze:
        lines.append(freezing.describe(variables["params"], freeze))
    if lines and devices.is_lead():
        say("\n".join(lines))


def _announce_resumption(run: RunFolder, step: int, num_steps: int) -> None:
    planned = run.read("config.json")["num_steps"]
    if num_steps < step or num_steps == step != planned:  # Only a last step is finished, as by calibration.
        raise UserError(
            f"{run.name} has already reached step {step}, and num_steps is {num_steps}. "
            "Raise it, or give the shorter run its own --workdir."
        )
    if not devices.is_lead():
        return
    if step == num_steps:
        say(f"{run.name} has finished its {step} steps. A larger num_steps would carry on.")
    elif planned == num_steps:
        say(f"Resuming from step {step}.")
    else:
        change = "stretched" if num_steps > planned else "shortened"
        say(f"Resuming from step {step}, along the schedule {change} from {planned} to {num_steps} steps.")


def _calls(
    parts: Parts, own_dataset: Any, run: RunFolder, state: State, step: int, progress: Progress
) -> Generator[tuple[State, int]]:
    """Dispatch the remaining steps, yielding the state after each call and how many steps it took."""
    config = parts.config
    wanted = config.steps_per_call or (1 if jax.default_backend() == "cpu" else 10)
    per_call = math.gcd(wanted, config.log_every, config.eval_every, config.checkpoint_every)
    starts = range(step, config.num_steps, per_call)
    rows = devices.host_rows(config.batch_size)
    if own_dataset is not None:
        batches = feed.of_own_dataset(own_dataset, starts, rows, config.batch_size)
    else:
        batches = (feed.on_device if config.data.on_device else feed.streamed)(parts.task.sampler, starts, rows)
    run_steps = compile_steps(parts)
    with contextlib.closing(batches), contextlib.ExitStack() as profiler:
        for call, start in enumerate(starts):
            if config.profile and call == min(PROFILED_CALLS.start, len(starts) - 1):
                profiler.enter_context(jax.profiler.trace(str(run.path / "tensorboard")))
            asked = time.monotonic()
            batch = next(batches)
            feed_s = time.monotonic() - asked
            count = min(per_call, config.num_steps - start)
            idle = progress.devices_idle()
            state, losses = run_steps(state, batch, start, count)
            progress.add(losses, count, feed_s if idle else 0.0)
            if call == PROFILED_CALLS.stop:
                profiler.close()
            yield state, count
