"""The steps of QFMatch (Orlova et al. 2018) and DBM (Walther et al. 2009), on arrays of transformed events."""
