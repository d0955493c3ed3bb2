"""Template and neural detectors, and the calls that they find."""
