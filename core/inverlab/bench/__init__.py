"""Work at the bench: connections, locks, the safe state and emulation."""
