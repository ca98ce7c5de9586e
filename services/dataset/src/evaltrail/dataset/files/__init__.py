"""File formats. Readers give rows of cells, and know nothing of items."""
