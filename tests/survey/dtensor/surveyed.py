"""What the subjects of this folder share. Each is its own reference, on whole tensors."""

import functools

import distop

# Whatever every rank raises counts as DTensor's refusal, so that the search goes on to what it
# does compute.
subject = functools.partial(distop.sharded, framework="dtensor", refuses=Exception)

ALONG = {"dim": [0, 1]}
