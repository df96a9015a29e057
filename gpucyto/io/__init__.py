"""Reading and writing cytometry data: FCS, tables, marker names, compensation and transforms."""
