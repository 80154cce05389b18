"""From a turn and an actor to a prompt: what templates see, the budget and the trace."""
