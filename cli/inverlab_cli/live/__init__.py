"""The live page. It runs in a process of its own, and only reads the journal of the run."""
