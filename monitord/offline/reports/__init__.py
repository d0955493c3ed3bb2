"""Reports and exports of a ledger."""
