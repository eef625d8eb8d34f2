"""Read text tables, whose cells are separated by commas, semicolons, tabs, bars or whitespace."""
