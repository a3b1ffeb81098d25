"""The state machine behind `watch`. It knows only times and lengths, so any program can feed it."""

import dataclasses
import math
from collections import Counter, deque
from typing import Literal

from laser_jax.messages import UserError

State = Literal["absent", "ok", "alarm", "no_signal"]
Sight = Literal["absent", "ok", "too_short", "too_long"]

GRACE_S = 0.2  # Bad frames for no longer than this don't restart a hold.
STEADY_SHARE = 0.75  # But at least this share of a hold's frames must agree.
UNSETTLED_HOLDS, UNSETTLED_SHARE = 3, 0.4  # A state falls if it shows in so few frames for so many holds.


@dataclasses.dataclass
class _Streak:
    since: float
    agreeing: int = 0
    frames: int = 0
    broken_since: float | None = None


class Alarm:
    """Feed it every frame with `update`, and call `lose_signal` when frames stop. Each returns a new state, or None.

    `alarm` is a length outside the limits, or no beam for longer than `max_absent_s`. `reason` says which.
    """

    def __init__(
        self, min_length: float = 0, max_length: float = math.inf, hold_s: float = 2, max_absent_s: float = 60
    ) -> None:
        if not (min_length <= max_length and hold_s >= 0 and max_absent_s >= 0):
            raise UserError("min_length can't be above max_length, and hold_s and max_absent_s can't be negative.")
        self._limits, self._hold_s, self._max_absent_s = (min_length, max_length), hold_s, max_absent_s
        self._announced: State | None = None
        self._held: Sight | None = None
        self._streaks: dict[Sight, _Streak] = {}
        self._recent: deque[tuple[float, Sight]] = deque()  # From the oldest frame that speaks against the held sight.
        self._absent_since: float | None = None

    @property
    def state(self) -> State:
        """`no_signal` until a first state has held."""
        return self._announced or "no_signal"

    @property
    def reason(self) -> Sight | None:
        return self._held if self.state == "alarm" else None

    def update(self, time_s: float, length_px: float | None) -> State | None:
        """Take a frame's beam length, or None where it shows no beam."""
        sight = self._sight(length_px)
        for held, since in filter(None, (self._unsettled(time_s, sight), self._steady(time_s, sight))):
            self._held = held
            self._recent.clear()
            # Neither stray frames nor a lost signal restart this clock, or they could hide a dead laser for ever.
            self._absent_since = (
                None if held != "absent" else since if self._absent_since is None else self._absent_since
            )
        if self._held is None:
            return None
        if self._absent_since is not None:
            return self._announce("alarm" if time_s - self._absent_since > self._max_absent_s else "absent")
        return self._announce("ok" if self._held == "ok" else "alarm")

    def lose_signal(self) -> State | None:
        """This takes effect at once, and whatever is seen afterwards must hold afresh."""
        self._held = None
        self._streaks.clear()
        self._recent.clear()
        return self._announce("no_signal")

    def _sight(self, length_px: float | None) -> Sight:
        if length_px is None or math.isnan(length_px):
            return "absent"
        return "too_short" if length_px < self._limits[0] else "too_long" if length_px > self._limits[1] else "ok"

    def _steady(self, time_s: float, sight: Sight) -> tuple[Sight, float] | None:
        """The sight and its start, if it has now lasted for the hold."""
        ours = self._streaks.setdefault(sight, _Streak(time_s))
        ours.agreeing, ours.broken_since = ours.agreeing + 1, None
        for other, streak in list(self._streaks.items()):
            streak.frames += 1
            if other != sight:
                streak.broken_since = time_s if streak.broken_since is None else streak.broken_since
                too_long = time_s - streak.broken_since > min(GRACE_S, self._hold_s / 4)
                # One frame in hand lets a young streak survive its first bad frame.
                if too_long or streak.agreeing + 1 < STEADY_SHARE * streak.frames:
                    del self._streaks[other]
        if time_s - ours.since < self._hold_s - 1e-6 or ours.agreeing < STEADY_SHARE * ours.frames:
            return None
        del self._streaks[sight]  # Or else an hour of good frames would outweigh the next minutes of bad ones.
        return sight, ours.since

    def _unsettled(self, time_s: float, sight: Sight) -> tuple[Sight, float] | None:
        """A beam that flickers between sights never holds, yet it must not leave `ok` standing."""
        recent, patience = self._recent, UNSETTLED_HOLDS * self._hold_s
        recent.append((time_s, sight))
        while recent and (recent[0][1] == self._held or time_s - recent[0][0] > 2 * patience):
            recent.popleft()
        if sight == self._held or time_s - recent[0][0] < patience:
            return None
        counts = Counter(seen for _, seen in recent if seen != self._held)
        return (
            (counts.most_common(1)[0][0], recent[0][0])
            if counts.total() > (1 - UNSETTLED_SHARE) * len(recent)
            else None
        )

    def _announce(self, state: State) -> State | None:
        changed, self._announced = state != self._announced, state
        return state if changed else None
