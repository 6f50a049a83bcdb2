"""From a model and imagery to a count folder, and that folder read back."""
