"""Recipes, studies and run options."""
