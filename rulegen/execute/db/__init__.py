"""Connections, and training, predicting and comparing inside a database or Spark."""
