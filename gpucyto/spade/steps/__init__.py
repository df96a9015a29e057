"""The steps of SPADE (Qiu et al. 2011), on arrays of transformed events."""
