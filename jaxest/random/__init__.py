"""Samplers that are exact in float64."""
