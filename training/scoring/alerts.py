"""How often the alert rules are right, on scenes that are played to the real analyzer."""

import copy
import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from streamer.analysis import Model
from streamer.analysis.decision import SENSITIVITIES, Decision
from streamer.config.settings import BedSettings
from streamer.domain.playback import Playback
from streamer.evaluation.alert_log import AlertLogger
from streamer.evaluation.scoring import Window
from training.scoring.metrics import to_percent
from training.simulation.scene import Label, Trial
from training.simulation.stage import Range

_load_model = functools.cache(Model.load)


class Outcome(NamedTuple):
    label: Label
    spans: Sequence[Range]
    alerts: Mapping[str, Sequence[tuple[float, str]]]  # Each offset and cause, by sensitivity.


def find_alerts(trial: Trial, decision: Decision) -> Outcome:
    """Return the alerts that a bed with default settings and these rules raises."""
    model = copy.copy(_load_model())  # A bed without a learnt voice uses only its decision.
    model.decision = decision
    alerts = {}
    for sensitivity in SENSITIVITIES:
        playback = Playback("local", BedSettings(sensitivity=sensitivity), model, None)
        playback.set_visitors_mode(trial.label.is_visitors_mode)
        alerts[sensitivity] = AlertLogger(playback).run(trial.estimates).alerts
    return Outcome(trial.label, trial.spans, alerts)


def score_alerts(outcomes: Iterable[Outcome]) -> dict[str, Any]:
    """Return each row's share of alerts by sensitivity, and the delay of distressed speech.

    An alert counts from the start of the scene's first sound.
    """
    rows, speech_delays = defaultdict(list), []
    for label, ((onset, _), *_), alerts in outcomes:
        window = Window(onset, inf)
        offsets = {level: window.find_first_offset(alerts[level]) for level in SENSITIVITIES}
        for row in label.rows:
            rows[row].append([offset is not None for offset in offsets.values()])
        if label.rows[0].startswith("distressed speech") and (offset := offsets["normal"]):
            speech_delays.append(offset - onset)
    results: dict[str, Any] = {
        "alerts": {
            row: {"trials": len(values)}
            | dict(zip(SENSITIVITIES, map(to_percent, np.mean(values, axis=0)), strict=True))
            for row, values in rows.items()
        }
    }
    if speech_delays:
        median, ninth_decile = np.quantile(speech_delays, (0.5, 0.9)).round(1).tolist()
        results["speech_delay_seconds"] = {"median": median, "90th percentile": ninth_decile}
    return results
