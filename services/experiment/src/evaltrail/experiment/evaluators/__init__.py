"""Evaluators: saved ones, and how each type scores an output."""
