"""What a decision leaves behind. Imports no Nova."""
