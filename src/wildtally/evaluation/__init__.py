"""Metrics, their intervals, and the comparisons that are made from them."""
