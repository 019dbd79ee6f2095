"""A capacitance board with the text protocol of the open ECT_App host."""
