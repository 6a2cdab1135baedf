"""Which resource classes are scarce, and the cards that hold them."""
