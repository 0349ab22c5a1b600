"""The phases of a tuning, in order, each with its allowance of time.

A phase that finishes early leaves its time to the later ones. Within another phase, the remaining
time is that of the enclosing phase.
"""

import math
from typing import NamedTuple


class Phase(NamedTuple):
    """The rule that gives a phase its time limit when it starts."""

    remaining_fraction: float = 1.0
    """The fraction of the remaining time that the phase may use."""
    max_reserved_seconds: float = math.inf
    """The phase uses more than its fraction if that would leave more than this unused."""
    max_seconds: float = math.inf
    elapsed_fraction: float = 0.0
    """The fraction of the tuning's elapsed time that is added to `max_seconds`."""

    def compute_time_limit(self, remaining_seconds: float, elapsed_seconds: float = 0.0) -> float:
        """Return the seconds that the phase may use, out of `remaining_seconds`."""
        seconds = self.remaining_fraction * remaining_seconds
        if remaining_seconds - seconds > self.max_reserved_seconds:
            seconds = remaining_seconds - self.max_reserved_seconds
        return min(seconds, self.max_seconds + self.elapsed_fraction * elapsed_seconds)


# Once for each problem.
BOX_SAMPLE = Phase(0.02, max_seconds=0.2)
MINIMUM_SEARCH = Phase(0.2)
SIMILARITY_PROBE = Phase(1 / 15, max_seconds=2)

# For each method. Without held-out runs there is no result, so the race reserves time for them.
RACE = Phase(0.6, max_reserved_seconds=2)

# Within RACE. SCREENING is the time that is planned for the first runs of a batch of candidates,
# which leaves most of SEARCH to those that do well. DEFAULTS_TRIAL is within REPEAT_FALLBACK.
SEARCH = Phase(0.5)
SCREENING = Phase(1 / 8)
DECISION = Phase(0.55)
REPEAT_FALLBACK = Phase(0.25)
DEFAULTS_TRIAL = Phase(0.5)
FOLLOW_UP = Phase(0.25, max_seconds=1.5, elapsed_fraction=0.1)
FOLLOW_UP_DECISION = Phase(0.25, max_seconds=6)

# After RACE, on held-out seeds.
EARLY_STOPPING_COMPARISON = Phase(0.25)
VALIDATION = Phase(0.7)
EXTENDED_VALIDATION = Phase(0.7, max_seconds=1, elapsed_fraction=0.1)
IMPORTANCE = Phase(0.4, max_seconds=1, elapsed_fraction=1 / 15)
MAPS = Phase(max_seconds=1, elapsed_fraction=0.1)

# The recommendation of `classify`, after MINIMUM_SEARCH.
REGION_SCREENING = Phase(0.7)
REGION_VALIDATION = Phase()
