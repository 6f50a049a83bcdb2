"""Reports as HTML pages, and the figures in them."""
