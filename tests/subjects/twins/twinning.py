"""Makes a right and a wrong subject of one function."""

import functools

import distop


def twins(signature, **arguments):
    """For a function `f` that takes `wrong`, its file gets the subjects `f_right` and `f_wrong`."""

    def make(function):
        for suffix in ("right", "wrong"):
            twin = functools.partial(function, wrong=suffix == "wrong")
            subject = distop.sharded(signature, **arguments)(twin)
            function.__globals__[f"{function.__name__}_{suffix}"] = subject

    return make
