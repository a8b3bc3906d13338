"""From pictures, however they are stored, to cached 8-bit pixels of one size."""
