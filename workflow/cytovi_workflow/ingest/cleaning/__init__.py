"""Which events are not single live cells, and the evidence for it."""
