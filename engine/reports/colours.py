"""The results' colours. They differ in brightness, so they hold in greyscale and for the colour-blind."""

Colour = tuple[int, int, int]

FINDING: Colour = (255, 221, 85)
BANDS: tuple[Colour, ...] = ((60, 110, 200), (235, 130, 40), (255, 240, 150))
BLACK: Colour = (0, 0, 0)
FAINT: Colour = (64, 68, 74)
DIM: Colour = (115, 120, 128)
GREY: Colour = (165, 170, 178)
WHITE: Colour = (240, 240, 240)
