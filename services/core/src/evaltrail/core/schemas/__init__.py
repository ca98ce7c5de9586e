"""Checking JSON against users' schemas."""
