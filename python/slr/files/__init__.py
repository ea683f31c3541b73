"""Reading and writing files. Only `saved_model` imports torch."""
