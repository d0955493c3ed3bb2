"""Jobs on recordings and archives."""
