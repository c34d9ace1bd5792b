"""Right and faulty sharded programs in NumPy, and a runner that has `distop check` judge them."""

import os

# Set before NumPy loads: the order of a product's sums must not depend on the number of cores.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
