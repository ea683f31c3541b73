"""Reads signing as it arrives, from a camera or a recording of any length."""
