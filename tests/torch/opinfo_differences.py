"""Where lowtide departs from PyTorch on purpose, and what it refuses. docs/differences.md gives the reasons."""

import opinfo_structured

DIFFERENCES = [
    *opinfo_structured.DIFFERENCES,
]

# The operators of which only some samples are refused, and a pattern for what the refusal says.
PARTLY_REFUSED = {
    **opinfo_structured.PARTLY_REFUSED,
}
