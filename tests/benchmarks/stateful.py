"""A long run of the stateful test: python -m tests.benchmarks.stateful [EXAMPLES [SEED]]"""

import sys
import time

from hypothesis import HealthCheck, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.support.state_machine import BedStateMachine

if __name__ == "__main__":
    examples = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    seeded = seed(int(sys.argv[2]) if len(sys.argv) > 2 else 0)(BedStateMachine)
    start = time.perf_counter()
    run_state_machine_as_test(
        seeded,
        settings=settings(
            max_examples=examples,
            stateful_step_count=60,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
    print(f"{examples} runs of up to 60 steps agreed, in {time.perf_counter() - start:.0f} s")
