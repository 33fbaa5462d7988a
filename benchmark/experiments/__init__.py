"""Plans a study and runs its stages."""
