"""Blocks in, records out: the one path of live runs, scans and audits."""
