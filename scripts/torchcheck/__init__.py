"""Checks distop from the outside against PyTorch, through its command line and dumps alone."""
