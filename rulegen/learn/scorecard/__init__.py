"""Training scorecards: a few tiny trees whose leaves add up."""
