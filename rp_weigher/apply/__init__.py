"""Carries out a saved plan. Nothing else changes a cloud."""
