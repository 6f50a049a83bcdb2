"""A first study, and a demo on synthetic surveys."""
