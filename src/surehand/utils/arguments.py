"""Names an argument of the wrong type at the door, before it fails somewhere deep inside."""

import functools
import inspect
import os
import reprlib
from annotationlib import Format
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from pathlib import Path, PurePath
from typing import Any, Literal, Union, cast, get_args, get_origin

from surehand.errors import SurehandError


def checks_arguments[Checked: Callable[..., Any]](target: Checked) -> Checked:
    """Makes a function or a dataclass raise `SurehandError` for an argument that cannot be right.

    It goes by the annotations, and is lenient: any number serves as an `int` or a `float`, any
    collection as a sequence, and a caller's own class as one of ours. Text becomes a `Path` where
    one is wanted. Put it above `@dataclass`.
    """
    if isinstance(target, type):
        cls: Any = target
        cls.__init__ = checks_arguments(cls.__init__)
        return cast(Checked, cls)
    parameters = inspect.signature(target, annotation_format=Format.FORWARDREF).parameters.values()
    hints = {each.name: _options(each.annotation) for each in parameters}
    positional = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]

    def checked(name: str, value: Any) -> Any:
        options = hints.get(name, ())
        if not options or any(_fits(value, option) for option in options):
            is_path = isinstance(value, str) and Path in options and str not in options
            return Path(value) if is_path else value
        wanted = " or ".join(dict.fromkeys(map(_words, options)))
        raise SurehandError(f"`{name}` must be {wanted}, not {reprlib.repr(value)}.")

    @functools.wraps(target)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        named = {name: checked(name, value) for name, value in kwargs.items()}
        leading = map(checked, positional, args, strict=False)
        return target(*leading, *args[len(positional) :], **named)

    return cast(Checked, wrapper)


def _options(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) is Union else (hint,)


def _fits(value: Any, hint: Any) -> bool:
    kind = get_origin(hint) or hint
    if kind is type(None):
        return value is None
    if kind in (int, float):  # a tensor or an array may hold a single number
        return isinstance(value, Real) or getattr(value, "shape", None) == ()
    if kind is Literal:
        return isinstance(value, str | int) and value in get_args(hint)
    if kind in (Path, os.PathLike):
        return isinstance(value, str | os.PathLike)
    if kind is str:
        return isinstance(value, str | PurePath)
    if kind in (Iterable, Sequence, list, tuple):
        return isinstance(value, Iterable) or hasattr(value, "__getitem__")
    if kind is Callable:
        return callable(value)
    if isinstance(kind, type) and kind.__module__.startswith("surehand."):
        home = type(value).__module__.partition(".")[0]
        if home == "surehand":
            return kind in type(value).__mro__ or getattr(kind, "_is_protocol", False)
        return home not in ("builtins", "numpy", "pathlib") or inspect.isroutine(value)
    return True


def _words(hint: Any) -> str:
    kind = get_origin(hint) or hint
    if kind is Literal:
        return " or ".join(map(repr, get_args(hint)))
    if kind in (Iterable, Sequence, list, tuple):
        return "a list"
    usual = {type(None): "None", int: "one number", float: "one number", str: "text"}
    usual |= {Path: "a path", os.PathLike: "a path"}
    return usual.get(kind) or ("a function" if kind is Callable else f"a surehand {kind.__name__}")
