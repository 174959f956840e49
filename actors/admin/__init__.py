"""Erasure, retention and restore."""
