"""The colours of findings. They differ in brightness, so they hold in greyscale and for the colour-blind."""

Colour = tuple[int, int, int]

FINDING: Colour = (255, 214, 64)
BANDS: tuple[Colour, ...] = ((60, 110, 200), (235, 130, 40), (255, 240, 150))
