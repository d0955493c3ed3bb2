"""Blocks, clock, ring, conditioning and channel health."""
