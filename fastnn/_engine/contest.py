"""Times a small step on a team and on one thread, and keeps to the faster.

Data takes several times as long to pass between some cores as between others, and threads may move.
So shapes alone cannot say whether a small step gains from a team. Results are the same either way.
"""

from __future__ import annotations

import math
from collections import deque

TEAM, ALONE = range(2)
LARGEST_STEP = 5e7  # multiply-adds; a larger step gains from a team at any distance
# In seconds of training. A team that wakes up may need ten milliseconds to get cores of its own.
SHORTEST_ROUND = {TEAM: 0.015, ALONE: 0.0015}
# Before the loser is tried again. A beaten team waits twice as long after each further defeat.
SHORTEST_WAIT, LONGEST_WAIT = 0.03, 1.0
CLEARLY_SLOWER = 1.05  # a team has more to gain when its cores move, so it wins a near tie
ROUNDS = 2  # a side is judged by the best of its last few, since one may be cold or a hiccup


class Contest:
    def __init__(self) -> None:
        self.pace = {TEAM: 0.0, ALONE: 0.0}  # seconds a row; 0 wins, so that each side is tried
        self.latest_pace, self.team_waits = 0.0, SHORTEST_WAIT
        self._change_to(TEAM)

    def _change_to(self, side: int) -> None:
        self.side = side
        self.latest_pace = self.pace[side] or self.latest_pace
        self.rounds: deque[float] = deque(maxlen=ROUNDS)
        self.seconds = self.rows = self.seconds_in_lead = 0.0

    def most_steps(self, batch_size: int) -> int | None:
        """For the next run. A side that is yet to be judged gets only enough to end its round."""
        if len(self.rounds) == ROUNDS or not self.latest_pace:
            return None
        seconds_left = SHORTEST_ROUND[self.side] - self.seconds
        return math.ceil(seconds_left / (self.latest_pace * batch_size))

    def record(self, seconds: float, rows: float) -> None:
        """Notes a run by the present side, and chooses the side for the next."""
        self.latest_pace = seconds / rows
        self.seconds += seconds
        self.rows += rows
        self.seconds_in_lead += seconds
        if self.seconds >= SHORTEST_ROUND[self.side]:
            self.rounds.append(self.seconds / self.rows)
            self.seconds = self.rows = 0.0
            if len(self.rounds) == ROUNDS:
                self._judge()

    def _judge(self) -> None:
        self.pace[self.side] = min(self.rounds)
        team_wins = self.pace[TEAM] < CLEARLY_SLOWER * self.pace[ALONE]
        if self.side == ALONE:
            if team_wins or self.seconds_in_lead >= self.team_waits:
                self._change_to(TEAM)
        else:
            self.team_waits = SHORTEST_WAIT if team_wins else min(2 * self.team_waits, LONGEST_WAIT)
            if not team_wins or self.seconds_in_lead >= LONGEST_WAIT:
                self._change_to(ALONE)
