"""Configuration, wiring and lifecycle of a live watch."""
