- id: rulegen-lint
  name: rulegen lint
  description: Find dead arms and holes in SQL CASE expressions.
  entry: rulegen lint
  language: python
  files: (?i)\.sql$
