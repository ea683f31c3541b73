"""Connectionist temporal classification: decoding, and the models that guide it."""
