"""Arrays, side tables and text, in the forms that models need."""
