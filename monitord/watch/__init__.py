"""Mitigation rules, encounters, navigation and noise levels."""
