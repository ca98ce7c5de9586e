"""The worker: takes slices of runs from the queue, calls the model and scores its outputs."""
