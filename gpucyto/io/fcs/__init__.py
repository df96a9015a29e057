"""The FCS format, versions 2.0 to 3.2."""
