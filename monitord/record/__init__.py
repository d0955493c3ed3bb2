"""Message types, ledger, archive and certificates."""
