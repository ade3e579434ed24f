"""Files, images, names and processes: what every layer needs."""
