"""Engines run map-and-merge passes over a log, wherever it is kept. They know nothing of the mathematics."""

from ope.engines.opening import Opened, open_log

__all__ = ["Opened", "open_log"]
