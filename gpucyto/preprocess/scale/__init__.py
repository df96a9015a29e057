"""Whether values are raw, and the compensation and transform that they need."""
