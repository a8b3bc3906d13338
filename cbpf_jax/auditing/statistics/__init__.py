"""The audit's statistics: arrays in, arrays out."""
