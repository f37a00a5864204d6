"""Devices and ranks, and loading a net and running it."""
