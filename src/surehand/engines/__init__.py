"""Engines turn an image into sampled detections, ready to be merged."""
