"""The units of the devices rule. A score of 1 is worth 10 points."""

# Nova's RAM, CPU and disk weighers can open a gap of 3 points, and its PCI
# weigher 1 more. A step, at 5 points, outweighs them.
STEP = 0.5
# On top of the steps, by degree: how idle, or how full.
SLOPE = 0.2
