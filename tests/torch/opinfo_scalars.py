"""Further samples for elementwise functions, reductions and random numbers."""

OPERATORS = []
