"""The page of `slr live`, and the server behind it."""
