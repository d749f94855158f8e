"""An arm for each cell of a grid: scoring many grids at once, and meeting a budget on one."""
