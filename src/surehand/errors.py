"""The error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class SurehandError(ValueError):
    """Something that the user can put right. The message says what, where and how.

    A message names an argument in backticks, as `max_width` or `overwrite=True`. The command line
    shows it as the flag of that name.
    """


def briefly(error: BaseException) -> str:
    """Another library's message, cut to one short line."""
    return " ".join(str(error).split())[:200] or type(error).__name__


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Turns a fault in the structure of a user's file into an error that names `source`."""
    try:
        yield
    except SurehandError:
        raise
    except KeyError as error:
        raise SurehandError(f"{source}: {error} is missing. Fix it or export it again.") from error
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise SurehandError(f"{source}: {error}. Fix it or export it again.") from error


@contextmanager
def needs_extra(what: str, extra: str = "train") -> Iterator[None]:
    """Wraps imports that a plain install cannot satisfy."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SurehandError(
            f"{what} needs {error.name}, which comes with surehand's `{extra}` extra. "
            f'Install it with pip install "surehand[{extra}]", or ".[{extra}]" in a checkout.'
        ) from error
