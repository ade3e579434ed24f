"""The affordance paper's comparison of dropout sites and sample counts."""
