from hypothesis import settings

from tests.support.state_machine import BedStateMachine

TestBed = BedStateMachine.TestCase
TestBed.settings = settings(max_examples=20, stateful_step_count=30)
