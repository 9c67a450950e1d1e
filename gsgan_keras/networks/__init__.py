"""Builders of the networks, in the functional API."""
