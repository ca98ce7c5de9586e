"""The demo: a sample dataset, an example agent, two runs and their comparison."""
