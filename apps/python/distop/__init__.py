"""Test a sharded function against its sequential reference: see `sharded` and `verify`."""

from ._context import Context
from ._program import verify
from ._subject import Subject, sharded

__all__ = ["Context", "Subject", "sharded", "verify"]
