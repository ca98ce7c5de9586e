"""Runs: experiments whose rows the server makes."""
