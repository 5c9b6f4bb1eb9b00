"""Draws and compares the result files of `sluice bench`."""
