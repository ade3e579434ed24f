"""What a robot needs on each frame: a verdict, tracked parts and grasps."""
