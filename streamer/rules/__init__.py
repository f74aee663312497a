"""From estimates to alert causes and bouts of sound. No clock, no I/O."""

from streamer.analysis.decision import SENSITIVITIES
from streamer.rules.detector import Detector
from streamer.rules.findings import Bout, Finding

__all__ = ["SENSITIVITIES", "Bout", "Detector", "Finding"]
