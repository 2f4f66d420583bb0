"""Replays the library's plans with PyTorch's operators, on any device.

script.py reads a plan into the data of steps.py. player.py executes the steps, each with its primitive's function from
primitives.py, and engine.py puts that behind the engines' interface.

The library plans, and writes the steps out as a script. It never sees a tensor. Playing a script only queues work on
the device: nothing is read back, and nothing is sent.
"""

from .engine import ReplayEngine

__all__ = ["ReplayEngine"]
