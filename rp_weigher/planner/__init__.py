"""Plans migrations that Nova will accept. It carries none out."""
