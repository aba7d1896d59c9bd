"""The five papers' methods. docs/papers.md says what was chosen where a paper is silent."""
