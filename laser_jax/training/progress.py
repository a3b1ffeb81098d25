"""What a run shows and logs as it goes."""

import sys
import time
from typing import Any

import jax
import numpy as np
import optax
from tqdm.auto import tqdm

from laser_jax.messages import say
from laser_jax.runs.metrics import MetricsLog
from laser_jax.training import devices, task
from laser_jax.training.step import LossHistory
from laser_jax.training.task import Scores


class Progress:
    """Takes losses one call late, so that the devices never wait for the host. Only the lead host has a log."""

    def __init__(self, step: int, num_steps: int, log_every: int, rate: optax.Schedule, log: MetricsLog | None) -> None:
        self._log, self._log_every, self._num_steps, self._rate = log, log_every, num_steps, jax.jit(rate)
        self._step = step
        self._in_flight: tuple[dict[str, Any], int, Any] | None = None
        self._losses: list[float] = []  # Since the last line of the log, as are the terms.
        self._terms: dict[str, list[float]] = {}
        self._since, self._waited_s = time.monotonic(), 0.0
        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = tqdm(
            desc="Training",
            initial=step,
            total=num_steps,
            unit="step",
            disable=not devices.is_lead(),
            mininterval=0.2 if watched else 15,
            maxinterval=60,
            smoothing=0.05,
        )

    def devices_idle(self) -> bool:
        return self._in_flight is None or all(term.is_ready() for term in self._in_flight[0].values())

    def add(self, losses: LossHistory, count: int, waited_s: float) -> None:
        """Note a call that has just been dispatched, and how long the devices may have waited for its batch."""
        self._waited_s += waited_s
        self.catch_up()
        last = self._step + count
        logged = crossed(self._step, last, self._log_every) or last == self._num_steps
        # Asked for now, the rate is not queued behind the next call.
        self._in_flight = losses, count, self._rate(last - 1) if logged else None

    def catch_up(self) -> None:
        """Wait for the last call, and raise FloatingPointError if a loss was not finite."""
        if self._in_flight is None:
            return
        (losses, count, rate), self._in_flight = self._in_flight, None
        terms = {name: np.asarray(term)[:count] for name, term in losses.items()}
        values = np.sum(list(terms.values()), axis=0)
        if not np.isfinite(values).all():
            raise FloatingPointError(self._step + 1 + int(np.isfinite(values).argmin()))
        self._step += count
        self._losses += values.tolist()
        for name, term in terms.items():
            self._terms.setdefault(name, []).extend(term.tolist())
        self._bar.set_postfix_str(f"loss {np.mean(self._losses[-100:]):.4g}", refresh=False)
        self._bar.update(count)
        if rate is not None:
            self._write_line(float(rate))

    def validated(self, scores: Scores) -> None:
        numbers = task.numbers(scores)
        if self._log and numbers:
            self._log.write(self._step, {f"val/{name}": value for name, value in numbers.items()})
            if self._step < self._num_steps:
                say(f"Step {self._step}: " + ", ".join(f"{name} {numbers[name]:.4g}" for name in list(numbers)[:3]))
        self._since = time.monotonic()

    def close(self) -> None:
        self._bar.close()

    def _write_line(self, rate: float) -> None:
        seconds = max(time.monotonic() - self._since, 1e-6)
        if self._log:
            values = {"loss": float(np.mean(self._losses))}
            if len(self._terms) > 1:  # A lone term is the loss itself.
                values |= {f"loss/{name}": float(np.mean(term)) for name, term in self._terms.items()}
            values |= {
                "learning_rate": rate,
                "steps_per_s": round(len(self._losses) / seconds, 2),
                "data_wait": round(min(1, self._waited_s / seconds), 3),
            }
            self._log.write(self._step, values)
        self._losses, self._terms = [], {}
        self._since, self._waited_s = time.monotonic(), 0.0


def crossed(before: int, after: int, interval: int) -> bool:
    """Whether a multiple of the interval lies in (before, after]. An interval of 0 means never."""
    return interval > 0 and after // interval > before // interval
