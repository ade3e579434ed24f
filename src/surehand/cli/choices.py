"""Options that several commands turn into the same objects."""

from argparse import Namespace

from surehand.errors import SurehandError
from surehand.grasping.candidates import GraspRules


def grasp_rules(arguments: Namespace, has_depth: bool) -> GraspRules:
    if arguments.max_width and not has_depth:
        raise SurehandError("--max-width is in metres, so it needs depth. Try --max-width-pixels.")
    return GraspRules(
        arguments.working,
        arguments.max_width,
        arguments.max_width_pixels,
        arguments.workspace,
        arguments.min_certainty,
    )
