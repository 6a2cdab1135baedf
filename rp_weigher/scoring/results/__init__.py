"""What a request ends with: a ranking, a decision or a refusal."""
