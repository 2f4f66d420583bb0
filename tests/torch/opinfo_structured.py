"""Differences, refusals and further samples for indexing, shapes, windows, resampling, norms, losses and products."""

DIFFERENCES = []
PARTLY_REFUSED = {}
OPERATORS = []
