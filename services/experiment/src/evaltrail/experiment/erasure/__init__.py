"""Erasing rows, and deleting experiments that have outlived their project's retention."""
