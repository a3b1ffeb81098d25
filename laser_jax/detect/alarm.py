"""The state machine behind `watch`. It knows only times and measurements, so any program can feed it.

A frame is good, wrong (too short, too long, broken, shifted or moving) or absent. The rules are:

1. When all frames for `hold_s` are good, wrong or absent, the state becomes `ok`, `alarm` or `absent`.
2. `ok` also ends after a hold with no good frame, or three holds after the last good hold. The last bad frame decides.
3. Once `max_absent_s` has passed since the last good hold, `absent` is `alarm`.
4. A lost signal, or time that stands still or goes back, is `no_signal` at once, and a new state must hold afresh.
"""

import math
from typing import Literal

from laser_jax.messages import UserError

State = Literal["no_signal", "ok", "absent", "alarm"]
Load = Literal["shifted", "moving"]  # Signs of a load that a line's length does not show.
Verdict = Literal["good", "absent", "too_short", "too_long", "broken"] | Load

STATE_OF: dict[Verdict, State] = {
    "good": "ok",
    "absent": "absent",
    "too_short": "alarm",
    "too_long": "alarm",
    "broken": "alarm",
    "shifted": "alarm",
    "moving": "alarm",
}
HOLDS_OF_GRACE = 3  # Room for a dip of just under one hold, and for the good hold that follows it.
MIN_COVERAGE = 0.85  # Joints and stains take a little of a sound beam. A heap takes more.
ROUNDING_S = 1e-6  # Timestamps such as 0.1 × 3 fall just short of the hold that they complete.


class Alarm:
    """Feed it every frame with `update`, and call `lose_signal` when frames stop. Each returns a new state, or None.

    `reason` says why the state is `alarm` or `no_signal`. `latched` is true from an alarm until the next `ok`.
    """

    def __init__(
        self,
        min_length: float = 0,
        max_length: float = math.inf,
        hold_s: float = 2,
        max_absent_s: float = 60,
        min_coverage: float = MIN_COVERAGE,
    ) -> None:
        if not (min_length <= max_length and hold_s >= 0 and max_absent_s >= 0):
            raise UserError("min_length can't be above max_length, and hold_s and max_absent_s can't be negative.")
        self.min_length, self.max_length, self.min_coverage = min_length, max_length, min_coverage
        self.hold_s, self.max_absent_s = hold_s, max_absent_s
        self.reason: str | None = "starting"
        self.latched = False
        self._announced: State | None = None
        self._held: Verdict | None = None
        self._latest_bad: Verdict | None = None
        self._previous_time_s: float | None = None
        # The times below are on a clock that starts at the first frame, and never goes back.
        self._now = 0.0
        self._last_good_hold = 0.0
        self._grace_since = 0.0
        self._run: State | None = None  # What the latest frames agree on.
        self._run_since = 0.0
        self._bad_since: float | None = None

    @property
    def state(self) -> State:
        """`no_signal` until a first state has held."""
        return self._announced or "no_signal"

    def verdict(self, length_px: float | None, coverage: float | None = None) -> Verdict:
        """What one frame shows, before any hold."""
        if length_px is None or math.isnan(length_px):
            return "absent"
        if length_px < self.min_length:
            return "too_short"
        if length_px > self.max_length:
            return "too_long"
        if coverage is None or coverage >= self.min_coverage:
            return "good"
        return "broken"

    def update(
        self, time_s: float, length_px: float | None, coverage: float | None = None, load: Load | None = None
    ) -> State | None:
        """Take a frame's beam length, or None where it shows no beam, and the share of that length which is lit."""
        if not self._advance_clock(time_s):
            return self.lose_signal("timestamps")
        verdict = load or self.verdict(length_px, coverage)
        self._extend_runs(verdict)

        if self._has_lasted(self._run_since, self.hold_s):
            self._held = verdict
            if verdict == "good":
                self._last_good_hold = self._grace_since = self._now
        elif self._held in ("good", None):
            no_good_frame = self._bad_since is not None and self._has_lasted(self._bad_since, self.hold_s)
            if no_good_frame or self._has_lasted(self._grace_since, HOLDS_OF_GRACE * self.hold_s):
                self._held = self._latest_bad

        if self._held is None:
            return None
        overdue = self._held == "absent" and self._has_lasted(self._last_good_hold, self.max_absent_s)
        if overdue or STATE_OF[self._held] == "alarm":
            return self._announce("alarm", self._held)
        return self._announce(STATE_OF[self._held], None)

    def lose_signal(self, reason: str = "no_frames") -> State | None:
        """This takes effect at once. It does not restart `max_absent_s`, or a poor link could hide a dead laser."""
        self._held = self._latest_bad = self._run = self._bad_since = None
        return self._announce("no_signal", reason)

    def _advance_clock(self, time_s: float) -> bool:
        """Whether time has moved on since the frame before."""
        if not math.isfinite(time_s):
            return False
        previous, self._previous_time_s = self._previous_time_s, time_s
        if previous is None:
            return True
        self._now += max(0.0, time_s - previous)
        return time_s > previous

    def _extend_runs(self, verdict: Verdict) -> None:
        if self._run is None:
            self._grace_since = self._now
        if STATE_OF[verdict] != self._run:
            self._run, self._run_since = STATE_OF[verdict], self._now
        if verdict == "good":
            self._bad_since = None
            return
        self._latest_bad = verdict
        if self._bad_since is None:
            self._bad_since = self._now

    def _has_lasted(self, since: float, duration_s: float) -> bool:
        return self._now - since >= duration_s - ROUNDING_S

    def _announce(self, state: State, reason: str | None) -> State | None:
        changed = state != self._announced
        self._announced, self.reason = state, reason
        if state in ("alarm", "ok"):
            self.latched = state == "alarm"
        return state if changed else None
