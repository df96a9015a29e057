"""File formats: FCS, tables and AnnData. Nothing here judges what the values mean."""
