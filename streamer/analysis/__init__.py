"""Samples in, estimates out: no threads, sockets or clock."""

from streamer.analysis.analyzer import Analyzer
from streamer.analysis.estimate import Estimate
from streamer.analysis.model import Model
from streamer.analysis.summary import Summary

__all__ = ["Analyzer", "Estimate", "Model", "Summary"]
