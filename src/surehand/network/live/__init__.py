"""The fast network, whose trunk runs once and whose heads are sampled."""
