"""A free-running capacitance board with the packets of the open ECT-bench board."""
