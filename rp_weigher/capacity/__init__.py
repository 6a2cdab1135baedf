"""How many more servers of each flavor really fit."""
