"""The script that the program runs. It imports this package alone, and not the folder around it,
which may belong to another Python."""

import importlib
import importlib.util
import os
import sys

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("distop needs Python 3.10 or later, not " + sys.version)
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [p for p in sys.path if os.path.realpath(p) != os.path.realpath(folder)]
    spec = importlib.util.spec_from_file_location("distop", os.path.join(folder, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["distop"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["distop"])
    role, *arguments = sys.argv[1:]
    del sys.argv[1:]  # a user's file may parse them
    importlib.import_module("distop._" + role).main(*arguments)
