"""Running a trained model: its config, its engine and the `Segmenter` around them."""
