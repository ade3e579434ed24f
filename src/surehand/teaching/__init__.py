"""Teaching a model new objects from a few labelled photos, with frozen foundation models."""
