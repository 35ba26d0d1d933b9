"""Sends a run folder to MLflow and to Weights & Biases, from a process of its own, so that training never waits."""
