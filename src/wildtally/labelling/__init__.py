"""From unlabelled images to labels, with a quick model that proposes points on the way."""
