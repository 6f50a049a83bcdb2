"""Overlapping photos: linking them, placing them on the ground, and counting that ground once."""
