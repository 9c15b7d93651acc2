"""Engines run map-and-merge passes over a log, wherever it is kept. They know nothing of the mathematics."""

from ope.engines.opening import Opened, on_cluster, open_log

__all__ = ["Opened", "on_cluster", "open_log"]
