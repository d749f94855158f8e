"""Several scores at once, for more than two arms or more than one rule."""
