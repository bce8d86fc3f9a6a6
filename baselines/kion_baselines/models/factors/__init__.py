"""Matrix factorisation of implicit feedback."""
