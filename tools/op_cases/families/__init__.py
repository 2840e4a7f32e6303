"""Each module has a function `calls`, and gets a data file of its name."""
