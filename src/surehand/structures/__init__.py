"""The data that passes between layers: boxes, detections, observations and the camera."""
