"""Where the gripper should go: safe regions, candidates and poses."""
