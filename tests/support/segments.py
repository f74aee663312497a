"""Sequences of synthetic sounds in a quiet room, and what the rules make of them.

A segment is (seconds, the fields of its estimates).
"""

from streamer.config.settings import BedSettings
from streamer.domain.causes import RECURRENCE_SECONDS
from streamer.rules import Bout, Detector, Finding
from tests.support.estimates import CHAT, DECISION, HOP_SECONDS, MOAN, create_estimate

DEFAULT_CAUSES = set(filter(BedSettings().is_alert_enabled, RECURRENCE_SECONDS))
OPTIONAL_CAUSES = RECURRENCE_SECONDS.keys() - DEFAULT_CAUSES
ROOM_DB = -60
COUGH = dict(is_event=True, cough=1.0, level_db=-25)
SNORE = dict(is_event=True, snore=0.9, level_db=-35)
MEOW = dict(is_event=True, animal=0.9, level_db=-35)
BANG = dict(is_event=True, level_db=-15)
LAUGH = dict(sound="wordless", voice=1.0, distress=0.02, laugh=0.98)
FRIGHT = CHAT | dict(distress=0.9, probabilities=CHAT["probabilities"] | {"fearful": 0.8})
WORD, SENTENCE, GROAN = (0.6, CHAT), (3, CHAT), (1, MOAN)


def create_pause(seconds):
    return seconds, dict(level_db=ROOM_DB)


def repeat_segment(segment, count, pause_seconds):
    return [segment, create_pause(pause_seconds)] * count


def run_rules(
    *segments, decision=DECISION, sensitivity="normal", is_visitors_mode=False, snoozed=()
):
    """Return each finding or bout with its offset."""
    detector, ongoing, results = Detector(decision, sensitivity, snoozed), set(), []
    hops = [fields for seconds, fields in segments for _ in range(round(seconds / HOP_SECONDS))]
    for number, fields in enumerate(hops, 1):
        estimate = create_estimate(number * HOP_SECONDS, **fields)
        for result in detector.process_estimate(estimate, ongoing, is_visitors_mode):
            results.append((estimate.offset, result))
            if isinstance(result, Finding) and not result.held:
                ongoing.add(result.cause)
    return results + [(len(hops) * HOP_SECONDS, result) for result in detector.flush(ongoing)]


def get_findings(*segments, **options):
    return [result for _, result in run_rules(*segments, **options) if isinstance(result, Finding)]


def get_bouts(*segments, **options):
    return [result for _, result in run_rules(*segments, **options) if isinstance(result, Bout)]


def get_causes(*segments, among=DEFAULT_CAUSES, held=False, **options):
    """Return the causes in the order in which they begin."""
    findings = get_findings(*segments, **options)
    return list({f.cause: None for f in findings if f.cause in among and f.held == held})
