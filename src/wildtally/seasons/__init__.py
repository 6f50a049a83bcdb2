"""Season after season: count what is new with one model, and keep a series of totals."""
