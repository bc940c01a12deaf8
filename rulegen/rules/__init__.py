"""A model as rules that a person reads: listings, cards, diagrams and reasons."""
