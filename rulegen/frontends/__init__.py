"""Importers, which bring existing models and rule files into the IR."""
