"""Everything that needs torch: architectures, losses, training and export."""
