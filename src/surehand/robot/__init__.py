"""What a robot needs on each frame: a verdict, fused parts and grasps."""
