"""What the subjects of this folder share. Each is its own reference, on one device."""

import functools

import distop

subject = functools.partial(distop.sharded, framework="jax", uneven=True, refuses=Exception)

ALONG = {"axis": [0, 1]}
