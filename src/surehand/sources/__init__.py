"""Where frames come from: videos, cameras, image folders and ROS bags."""
