"""From whatever table the user has to checked arrays."""
