"""People's recounts: audits of a count, and the refinement of labels."""
