"""Training, predicting and comparing inside a database or Spark, which send back only counts."""
