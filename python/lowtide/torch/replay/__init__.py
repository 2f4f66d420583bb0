"""Replays the library's plans with PyTorch's operators, on any device.

The library plans, and writes the steps out as a script. It never sees a tensor. Playing a script only queues work on
the device: nothing is read back, and nothing is sent.
"""

from .engine import ReplayEngine

__all__ = ["ReplayEngine"]
