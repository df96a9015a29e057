"""Which marker each column holds, and which of them are stains."""
