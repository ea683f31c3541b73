"""Connectionist temporal classification: the loss, alignment, decoding, and models to guide it."""
