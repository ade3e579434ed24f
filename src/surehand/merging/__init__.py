"""From repeated detections to observations with uncertainty."""
