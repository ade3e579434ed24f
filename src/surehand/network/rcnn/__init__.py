"""The paper's network: Mask R-CNN with dropout."""
