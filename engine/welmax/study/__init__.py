"""A data set with its roles, checked and encoded, and the ways of splitting its rows."""
