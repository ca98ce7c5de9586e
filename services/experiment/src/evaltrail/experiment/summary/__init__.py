"""Averages, their uncertainty, and verdicts against a base."""
