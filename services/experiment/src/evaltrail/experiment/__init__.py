"""The experiment service: experiments, rows, summaries, connections, runs, and the worker."""
