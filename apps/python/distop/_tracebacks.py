"""Errors and stacks, cut down to the lines that a user can act on."""

import os
import sys
import sysconfig
import traceback
from collections.abc import Sequence
from types import FrameType

from ._context import Json

OWN = (os.path.dirname(__file__) + os.sep, "<frozen ")
LIBRARIES = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
MOST_FRAMES = 8


def shown_path(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)


def telling_frames(stack: Sequence[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    """The user's own, and the innermost of a library."""
    foreign = [frame for frame in stack if not frame.filename.startswith(OWN)]
    users = [frame for frame in foreign[:-1] if not frame.filename.startswith(LIBRARIES)]
    return (users + foreign[-1:])[-MOST_FRAMES:]


def lines_of(frames: Sequence[traceback.FrameSummary]) -> list[str]:
    lines = []
    for frame in frames:
        lines.append(f'File "{shown_path(frame.filename)}", line {frame.lineno}, in {frame.name}')
        if frame.line:
            lines.append("  " + frame.line)
    return lines


def describe_error(error: BaseException) -> Json:
    lines = lines_of(telling_frames(traceback.extract_tb(error.__traceback__)))
    if isinstance(error, ModuleNotFoundError) and lines:
        lines.append("  " + " " * max(lines[-1].find(str(error.name).split(".")[0]) - 2, 0) + "^")
    lines += "".join(traceback.format_exception_only(error)).splitlines()
    if error.__cause__ is not None:
        lines += f"from {type(error.__cause__).__name__}: {error.__cause__}".splitlines()
    if isinstance(error, ModuleNotFoundError):
        lines.append(f"Install it for {sys.executable}, or name another Python with --python.")
    return {"type": type(error).__name__, "lines": lines}


def describe_stack(frame: FrameType) -> Json:
    """`place` is the same whenever a rank waits for the same reason."""
    stack = traceback.extract_stack(frame)
    return {"place": stack[-1].filename + stack[-1].name, "lines": lines_of(telling_frames(stack))}
